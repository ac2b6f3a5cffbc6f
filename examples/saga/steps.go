package main

import (
	"context"
	"fmt"
	"time"

	"gorm.io/gorm"

	"github.com/gormbox/gormbox/examples/demo"
	"github.com/gormbox/gormbox/outbox"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

// Step is a handled event, kept only to be printed. No handler sets the correlation or the causation:
// an event that is stored in a handler gets both.
type Step struct {
	ID, OrderID                                uint
	EventType, EventID, Correlation, Causation string
}

const stepsInSaga = 3

func noteStep(ctx context.Context, tx *gorm.DB, orderID uint) error {
	m := inbox.MessageOf(ctx)
	return tx.Create(&Step{
		OrderID: orderID, EventType: m.EventType, EventID: m.ID,
		Correlation: m.Metadata[outbox.MetadataCorrelationID], Causation: m.Metadata[outbox.MetadataCausationID],
	}).Error
}

// printSaga waits for an order's saga to end, and prints its steps.
func printSaga(db *gorm.DB, orderID uint) {
	var steps []Step
	for len(steps) < stepsInSaga {
		time.Sleep(20 * time.Millisecond)
		demo.Check(db.Order("id").Find(&steps, "order_id = ?", orderID).Error)
	}
	var order Order
	demo.Check(db.First(&order, orderID).Error)
	fmt.Printf("order %d is %s\n", order.ID, order.Status)
	for _, step := range steps {
		fmt.Printf("  %-17s id=%s", step.EventType, short(step.EventID))
		if step.Causation != "" {
			fmt.Printf(" correlation=%s causation=%s", short(step.Correlation), short(step.Causation))
		}
		fmt.Println()
	}
}

func short(id string) string { return id[max(0, len(id)-8):] }
