package supervisor

import (
	"cmp"
	"context"
	"io"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"caravan/drivers"
	"caravan/drivers/process"
)

const (
	// straggle is how long output is awaited after a command has ended, from processes that it left behind.
	straggle = 100 * time.Millisecond
	// endOfFile is what a terminal takes for the end of its input.
	endOfFile = "\x04"
)

// console joins a command's standard streams to the caller's, by pipes or a terminal.
type console struct {
	terminal bool
	ours     []*os.File // standard input, output and error; or the terminal's master alone
	theirs   []*os.File
	copying  sync.WaitGroup
	ended    atomic.Bool
}

// openConsole sets spec.Stdio. The console must be closed, even after an error.
func openConsole(spec *process.Spec) (*console, error) {
	c := &console{terminal: spec.Terminal}
	open := c.openPipes
	if c.terminal {
		open = c.openTerminal
	}
	if err := open(&spec.Stdio); err != nil || spec.Credential == nil {
		return c, err
	}
	for _, file := range c.theirs { // or the command could not open /dev/stdout
		if err := file.Chown(int(spec.Credential.Uid), -1); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (c *console) openPipes(stdio *[3]process.Stream) error {
	for i := range stdio {
		ours, theirs, err := os.Pipe()
		if err != nil {
			return err
		}
		mode := os.O_WRONLY
		if i == 0 {
			ours, theirs, mode = theirs, ours, os.O_RDONLY
		}
		c.ours, c.theirs = append(c.ours, ours), append(c.theirs, theirs)
		stdio[i] = process.Stream{Path: "/proc/self/fd/" + strconv.Itoa(int(theirs.Fd())), Mode: mode}
	}
	return nil
}

func (c *console) openTerminal(stdio *[3]process.Stream) error {
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	defer master.Close()
	c.theirs = []*os.File{slave}
	// The library leaves the master blocking, and a read of it could then not be interrupted.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(fd, true)
	c.ours = []*os.File{os.NewFile(uintptr(fd), master.Name())}
	stream := process.Stream{Path: slave.Name(), Mode: os.O_RDWR}
	*stdio = [3]process.Stream{stream, stream, stream}
	return err
}

// connect starts copying, once the command has its ends open.
func (c *console) connect(ctx context.Context, command drivers.Command) {
	closeAll(c.theirs)
	go c.feed(command.Stdin)
	if c.terminal {
		go c.resize(ctx, command.Resize)
		c.copying.Go(func() { c.forward(c.ours[0], command.Stdout) })
		return
	}
	c.copying.Go(func() { c.forward(c.ours[1], command.Stdout) })
	c.copying.Go(func() { c.forward(c.ours[2], command.Stderr) })
}

// feed has nobody to tell of an error: a command need not read its input.
func (c *console) feed(stdin io.Reader) {
	input := c.ours[0]
	if stdin != nil {
		_, _ = io.Copy(input, stdin)
	}
	if c.terminal {
		_, _ = input.WriteString(endOfFile)
	} else {
		input.Close()
	}
}

// forward goes on reading even if the caller has stopped listening, so that the command never blocks.
func (c *console) forward(from *os.File, to io.Writer) {
	to = cmp.Or(to, io.Discard)
	buf := make([]byte, 32<<10)
	for {
		if c.ended.Load() {
			awaitStragglers(from) // afresh, so that a slow caller loses nothing
		}
		n, err := from.Read(buf)
		if n > 0 {
			if _, err := to.Write(buf[:n]); err != nil {
				to = io.Discard
			}
		}
		if err != nil {
			return
		}
	}
}

func (c *console) resize(ctx context.Context, sizes <-chan drivers.TerminalSize) {
	master, err := c.ours[0].SyscallConn()
	for err == nil {
		select {
		case size, ok := <-sizes:
			if !ok {
				return
			}
			err = master.Control(func(fd uintptr) {
				_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Height, Col: size.Width})
			})
		case <-ctx.Done():
			return
		}
	}
}

// drain waits for the last output of a command that has ended.
func (c *console) drain(ctx context.Context) {
	defer context.AfterFunc(ctx, c.close)()
	c.ended.Store(true)
	for _, file := range c.ours {
		awaitStragglers(file)
	}
	c.copying.Wait()
}

func awaitStragglers(file *os.File) {
	_ = file.SetReadDeadline(time.Now().Add(straggle)) // fails only if it is closed
}

func (c *console) close() {
	closeAll(c.ours)
	closeAll(c.theirs)
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
