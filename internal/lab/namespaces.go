package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"syscall"

	"caravan/internal/thread"
)

// namespaces is a set of namespaces. A shell holds them until its input ends, as it does when this process dies.
type namespaces struct {
	kinds  int // CLONE_NEW flags
	holder *exec.Cmd
	input  io.Closer
}

// newNamespaces makes namespaces, and prepares them with a script.
func newNamespaces(kinds int, script string, args ...string) (*namespaces, error) {
	// While the shell waits for cat it collects orphans, which is the duty of a PID namespace's first process.
	holder := shellCommand(script+"\necho\ncat\nexit", args)
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: uintptr(kinds), Setsid: true}
	var complaint bytes.Buffer
	holder.Stderr = &complaint
	input, inputErr := holder.StdinPipe()
	ready, outputErr := holder.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, holder.Start()); err != nil {
		return nil, fmt.Errorf("cannot make namespaces, which takes root: %w", err)
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		err = holder.Wait()
		return nil, fmt.Errorf("cannot prepare namespaces: %w: %s", err, &complaint)
	}
	return &namespaces{kinds, holder, input}, nil
}

func shellCommand(script string, args []string) *exec.Cmd {
	return exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
}

func (s *namespaces) pid() int { return s.holder.Process.Pid }

func (s *namespaces) close() {
	s.input.Close()
	_ = s.holder.Process.Kill() // it may be frozen
	_ = s.holder.Wait()
}

// do calls f on a thread that has entered the namespaces. The thread ends with the call.
func (s *namespaces) do(f func() error) error { return thread.RunInside(s.pid(), s.kinds, f) }

func (s *namespaces) shell(script string, args ...string) error {
	cmd := shellCommand(script, args)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	err := s.do(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %s", script, err, &output)
	}
	return nil
}

func (s *namespaces) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A name would be looked up and dialled by other threads, which are outside.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, err
	}
	err = s.do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}
