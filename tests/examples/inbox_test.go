package examples

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/libtnb/sqlite"
	"gorm.io/gorm"

	"github.com/gormbox/gormbox/gormplugin"
	"github.com/gormbox/gormbox/watermilladapter/inbox"
)

func Example_inbox() {
	ctx := context.Background()
	db, err := gorm.Open(sqlite.Open("file:example?mode=memory&cache=shared"))
	if err != nil {
		log.Fatal(err)
	}
	registered := db.Use(gormplugin.New(gormplugin.Config{}))
	store, err := gormplugin.Store(db)
	if err := errors.Join(registered, err); err != nil {
		log.Fatal(err)
	}
	in, err := inbox.New(db, inbox.Config{})
	if err := errors.Join(err, store.Migrate(ctx)); err != nil {
		log.Fatal(err)
	}
	for range 3 {
		err = errors.Join(err, in.Process(ctx, "books", "message-1", func(*gorm.DB) error {
			fmt.Println("booked")
			return nil
		}))
	}
	fmt.Println(err)
	// Output:
	// booked
	// <nil>
}
