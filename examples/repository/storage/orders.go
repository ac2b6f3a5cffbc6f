// Package storage maps the domain's entities to rows.
package storage

import (
	"context"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormbox/gormbox/examples/repository/domain"
	"github.com/gormbox/gormbox/gormplugin"
)

// OrderRow is an order as the database has it. It has no recorder.
type OrderRow struct {
	ID    uint
	Cents int
	Paid  bool
}

// TableName is also the type of the events' key, and their topic.
func (OrderRow) TableName() string { return "orders" }

// Orders is the repository of orders.
type Orders struct{ DB *gorm.DB }

// Save writes an order and its events, or neither.
func (r Orders) Save(ctx context.Context, order *domain.Order) error {
	row := OrderRow{ID: order.ID, Cents: order.Cents(), Paid: order.Paid()}
	if err := r.DB.WithContext(ctx).Clauses(gormplugin.For(order)).Save(&row).Error; err != nil {
		return err
	}
	order.ID = row.ID
	return nil
}

// Change loads and locks an order, and calls change with it and a repository in the same transaction.
// An error rolls the transaction back.
func (r Orders) Change(ctx context.Context, id uint, change func(Orders, *domain.Order) error) error {
	return r.DB.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		var row OrderRow
		if err := tx.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate}).First(&row, id).Error; err != nil {
			return err
		}
		return change(Orders{tx}, domain.Restore(row.ID, row.Cents, row.Paid))
	})
}
