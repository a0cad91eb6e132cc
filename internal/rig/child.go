package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

const pollEvery = 100 * time.Millisecond

// child is a process whose end can be awaited more than once.
type child struct {
	*exec.Cmd

	log   string
	ended chan struct{}
}

// startChild starts a command, with its messages in a file.
func startChild(cmd *exec.Cmd, log string) (*child, error) {
	file, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	c, started := &child{cmd, log, make(chan struct{})}, make(chan error)
	go func() {
		defer close(c.ended)
		// A Pdeathsig comes when the thread that started the child ends, so no other work may have that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // machines and servers end with all sorts of codes
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

func (c *child) halted(ctx context.Context) error {
	select {
	case <-c.ended:
		return nil
	case <-ctx.Done():
		return c.explain(ctx.Err())
	}
}

// kill ends the child, unless it has ended already.
func (c *child) kill() {
	_ = c.Process.Kill()
	<-c.ended
}

// until polls while the child runs, for a minute at most.
func (c *child) until(ctx context.Context, try func() error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollEvery):
		case <-c.ended:
			return c.explain(err)
		case <-ctx.Done():
			return c.explain(err)
		}
	}
}

func (c *child) explain(err error) error {
	said, _ := os.ReadFile(c.log)
	return fmt.Errorf("%w\n%s", err, said)
}
