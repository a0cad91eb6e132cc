// Command agent is Caravan's one binary: a node, its driver plugins, and the command line that drives them.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"caravan/cmd/agent/internal/app"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := app.Run(ctx, os.Args, os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
