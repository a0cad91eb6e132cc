package plugin

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goplugin "github.com/hashicorp/go-plugin"
	"golang.org/x/sys/unix"
)

// acceptPause is the wait after a failed accept, as when descriptors have run out.
const acceptPause = 100 * time.Millisecond

// server takes agents' connections until the plugin retires.
type server struct {
	driver       Driver
	launchConfig launchConfig

	serving context.Context
	retire  context.CancelFunc
	// dismissed means that no agent will come back, so no task may be left.
	dismissed atomic.Bool
	// calls is held to read by each call of the driver.
	calls sync.RWMutex

	mu     sync.Mutex
	agents int
	idle   *time.Timer // runs only while no agent is connected
}

func newServer(ctx context.Context, driver Driver, o launchConfig) *server {
	s := &server{driver: driver, launchConfig: o}
	s.serving, s.retire = context.WithCancel(ctx)
	return s
}

// serve returns when the plugin has retired and no call is running.
func (s *server) serve(listener net.Listener) {
	s.idle = time.AfterFunc(s.launchConfig.Linger, s.retireIfUnneeded)
	defer s.idle.Stop()
	go s.retireWithFolder()
	s.thawLeftovers()
	// Agents are cut off only after the socket has closed, so the next dial cannot reach this plugin.
	connected, disconnect := context.WithCancel(context.Background())
	closed := make(chan struct{})
	context.AfterFunc(s.serving, func() {
		listener.Close()
		disconnect()
		close(closed)
	})
	for s.serving.Err() == nil {
		if conn, err := listener.Accept(); err == nil {
			go s.serveAgent(connected, conn)
		} else if s.serving.Err() == nil {
			time.Sleep(acceptPause)
		}
	}
	<-closed
	s.calls.Lock() // for good
}

func (s *server) serveAgent(ctx context.Context, conn net.Conn) {
	s.countAgent(+1)
	defer s.countAgent(-1)
	ctx, end := context.WithCancel(ctx)
	defer end()
	context.AfterFunc(ctx, func() { conn.Close() })
	rpcServer := goplugin.RPCServer{
		Stdout: strings.NewReader(""), Stderr: strings.NewReader(""),
		Plugins: goplugin.PluginSet{dispensed: adapter{serve: func(broker *goplugin.MuxBroker) *service {
			return newService(ctx, s, broker)
		}}},
	}
	rpcServer.ServeConn(conn)
}

func (s *server) countAgent(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.agents += change
	if s.agents == 0 {
		s.idle.Reset(s.launchConfig.Linger)
	} else {
		s.idle.Stop()
	}
}

func (s *server) retireIfUnneeded() {
	tasks, err := s.driver.Tasks(s.serving)
	s.mu.Lock()
	defer s.mu.Unlock()
	// A driver that cannot list its tasks is doing nothing for them either.
	if s.agents == 0 && (err != nil || len(tasks) == 0) {
		s.retire()
	}
}

// retireWithFolder retires the plugin when its folder is removed, since no agent could find it again.
// If the user's inotify instances are used up, the idle timer is left to do that.
func (s *server) retireWithFolder() {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return
	}
	events := os.NewFile(uintptr(fd), "inotify")
	defer events.Close()
	// The folder's own deletion is not reported while the socket pins it, so watch what is in it.
	_, err = unix.InotifyAddWatch(fd, s.launchConfig.Dir, unix.IN_DELETE|unix.IN_MOVE_SELF)
	for buf := make([]byte, 4096); ; _, err = events.Read(buf) {
		if _, err := os.Stat(filepath.Join(s.launchConfig.Dir, lockFile)); os.IsNotExist(err) {
			s.retire()
			return
		}
		if err != nil {
			return
		}
	}
}
