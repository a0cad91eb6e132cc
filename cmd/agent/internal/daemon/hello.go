package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/urfave/cli/v3"
)

func helloCommand() *cli.Command {
	return &cli.Command{
		Name:  "hello",
		Usage: "Serve one line of text over HTTP, as a task to try a cluster with",
		Description: "It is there so that a first job needs no image and no other program.\n\n" +
			"Examples:\n  agent hello -listen 127.0.0.1:8080 -text 'Hello'",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "listen", Value: "127.0.0.1:8080", Usage: "the address and port to serve on"},
			&cli.StringFlag{Name: "text", Value: "Hello from Caravan", Usage: "the answer to every request"},
		},
		Action: hello,
	}
}

func hello(ctx context.Context, cmd *cli.Command) error {
	server := &http.Server{
		Addr: cmd.String("listen"), ReadHeaderTimeout: 10 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			fmt.Fprintln(w, cmd.String("text"))
		}),
	}
	drained := make(chan error, 1)
	context.AfterFunc(ctx, func() { drained <- server.Shutdown(context.WithoutCancel(ctx)) })
	fmt.Fprintln(cmd.Root().Writer, "serving on", server.Addr)
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-drained
}
