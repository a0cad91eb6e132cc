package listen

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"caravan/internal/bubble"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnixReplacesAStaleSocketOnALongPath(t *testing.T) {
	folder := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	must(t, os.Mkdir(folder, 0o700))
	path := filepath.Join(folder, "agent.sock")
	stale, err := bind(path)
	must(t, errors.Join(err, stale.Close()))

	listener, err := Unix(path, "no-such-group")
	must(t, err)
	opened, err := os.Open(folder)
	must(t, err)
	defer opened.Close()
	conn, err := net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/agent.sock", opened.Fd()))
	must(t, err)
	must(t, errors.Join(conn.Close(), listener.Close()))
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after Close: %v", err)
	}
}

// pipes is a listener whose connections have no buffer, and keep the time of a synctest bubble.
type pipes struct {
	net.Listener

	waiting []net.Conn
}

func (p *pipes) dial() net.Conn {
	client, server := net.Pipe()
	p.waiting = append(p.waiting, server)
	return client
}

func (p *pipes) Accept() (conn net.Conn, err error) {
	if len(p.waiting) == 0 {
		return nil, net.ErrClosed
	}
	conn, p.waiting = p.waiting[0], p.waiting[1:]
	return conn, nil
}

func TestSlowReaderStaysAndStalledOneIsDropped(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var p pipes
		client := p.dial()
		server, err := Guard(&p).Accept()
		must(t, err)
		go func() {
			for range 3 {
				time.Sleep(WriteTimeout - time.Second)
				if _, err := io.CopyN(io.Discard, client, piece); err != nil {
					t.Error(err)
				}
			}
		}()
		if n, err := server.Write(make([]byte, 5*piece)); n != 3*piece || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("wrote %d pieces: %v", n/piece, err)
		}
		if _, err := client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the client then read %v", err)
		}
	})
}

func TestConnectionsAreLimited(t *testing.T) {
	var (
		p    pipes
		last net.Conn
		err  error
	)
	listener := Guard(&p)
	for range MaxConnections {
		p.dial()
		last, err = listener.Accept()
		must(t, err)
	}
	surplus := p.dial()
	if _, err := listener.Accept(); err == nil {
		t.Fatal("one too many was accepted")
	}
	if _, err := surplus.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the surplus client read %v", err)
	}
	must(t, last.Close())
	p.dial()
	_, err = listener.Accept()
	must(t, err)
}
