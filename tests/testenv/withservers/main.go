// Command withservers runs a command beside the test servers:
//
//	withservers [-only postgres,rabbitmq] COMMAND [ARG...]
//
// It starts each server whose GORMBOX_TEST_* variable is not set, and stops it afterwards.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/gormbox/gormbox/tests/testenv"
)

func main() {
	log.SetFlags(0)
	only := flag.String("only", "postgres,mysql,mariadb,rabbitmq,kafka,nats,redis", "the servers to start")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("usage: withservers [-only KINDS] COMMAND [ARG...]")
	}
	if err := run(strings.Split(*only, ","), flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(kinds, command []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	env := append(os.Environ(), testenv.StartVariable+"=1")
	var missing []string
	for _, name := range kinds {
		kind := testenv.Kind(name)
		if os.Getenv(kind.Variable()) != "" {
			continue
		}
		log.Printf("starting %s", kind)
		server, err := testenv.Start(ctx, kind, "")
		if err != nil {
			log.Print(err)
			missing = append(missing, name)
			continue
		}
		defer server.Stop()
		env = append(env, kind.Variable()+"="+server.URL, kind.SecureVariable()+"="+server.SecureURL)
	}
	if len(missing) > 0 {
		err := fmt.Errorf("could not get these servers: %s", strings.Join(missing, ", "))
		if os.Getenv("CI") == "true" {
			return err
		}
		defer log.Printf("%v; their tests were skipped", err)
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
