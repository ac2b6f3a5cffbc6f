package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"strconv"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/outbox"
)

type Order struct {
	outbox.Recorder
	ID     uint   `json:"id"`
	Status string `json:"status"`
	Cents  int    `json:"cents"`
}

type OrderPlaced struct {
	OrderID uint `json:"order_id" outbox:"id"`
}

type OrderPaid struct {
	OrderID uint `json:"order_id" outbox:"id"`
	Cents   int  `json:"cents"`
}

func (OrderPlaced) EventName() string { return "order.placed" }
func (OrderPaid) EventName() string   { return "order.paid" }

func routes(db *gorm.DB) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", func(w http.ResponseWriter, r *http.Request) {
		cents, err := strconv.Atoi(r.FormValue("cents"))
		if err != nil || cents <= 0 {
			http.Error(w, "cents must be a positive number", http.StatusBadRequest)
			return
		}
		order := &Order{Status: "new", Cents: cents}
		order.Record(OrderPlaced{})
		respond(w, order, db.WithContext(r.Context()).Create(order).Error)
	})
	mux.HandleFunc("POST /orders/{id}/pay", func(w http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("id")) // No order has the ID zero.
		db, order := db.WithContext(r.Context()), &Order{}
		err := db.First(order, "id = ?", id).Error
		if err == nil {
			// The event is stored only if the update matches, so paying twice makes one event.
			order.Record(OrderPaid{Cents: order.Cents})
			err = db.Model(order).Where("status = ?", "new").Update("status", "paid").Error
		}
		respond(w, order, err)
	})
	mux.HandleFunc("GET /revenue", func(w http.ResponseWriter, r *http.Request) {
		var cents int
		err := db.WithContext(r.Context()).Model(&Payment{}).Select("COALESCE(SUM(cents), 0)").Scan(&cents).Error
		respond(w, map[string]int{"cents": cents}, err)
	})
	return mux
}

func respond(w http.ResponseWriter, value any, err error) {
	switch {
	case errors.Is(err, gorm.ErrRecordNotFound):
		http.Error(w, "no such order", http.StatusNotFound)
	case err != nil:
		log.Print(err)
		http.Error(w, "please try again", http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // The client has left.
	}
}
