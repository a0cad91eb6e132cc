package plugin

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	// self is this program, even if its file has been replaced since it started.
	self = "/proc/self/exe"
	// maxLogSize is the size past which a plugin's log is emptied at the next launch.
	maxLogSize = 1 << 20
	// greetPatience is how long a plugin may take to adopt its tasks and answer.
	greetPatience = 30 * time.Second
)

// errAbsent means that no plugin is running.
var errAbsent = errors.New("the plugin is not running")

// launchConfig returns what to tell a plugin. Its version changes with the program's file and with the options.
func (c *Config) launchConfig() (launchConfig, error) {
	options, err := json.Marshal(c.Options)
	if err != nil {
		return launchConfig{}, err
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return launchConfig{}, err
	}
	program, err := os.Stat(self)
	if err != nil {
		return launchConfig{}, err
	}
	version := fmt.Sprintf("%d-%d-%x", program.Size(), program.ModTime().UnixNano(), sha256.Sum256(options))
	return launchConfig{Name: c.Name, Dir: dir, Version: version, Linger: c.Linger, Options: options}, nil
}

// atSocket gives use a short name for the plugin's socket, since an address holds at most 108 bytes.
func atSocket[T any](dir string, use func(*net.UnixAddr) (T, error)) (T, error) {
	folder, err := os.Open(dir)
	if err != nil {
		var none T
		return none, err
	}
	defer folder.Close()
	return use(&net.UnixAddr{Net: "unix", Name: filepath.Join("/proc/self/fd", strconv.Itoa(int(folder.Fd())), socketFile)})
}

// dial opens a session with the running plugin, or returns errAbsent.
func (o *launchConfig) dial(ctx context.Context) (*session, error) {
	conn, err := atSocket(o.Dir, func(addr *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, addr) })
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errAbsent
	} else if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, greetPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return greet(conn, o.Version)
}

// launch starts a plugin in a session of its own, with no tie to this process's streams.
func (o *launchConfig) launch() error {
	input, err := json.Marshal(o)
	if err != nil {
		return err
	}
	socket, err := o.listen()
	if err != nil {
		return err
	}
	defer socket.Close()
	command := &exec.Cmd{
		Path: self, Args: []string{os.Args[0], Verb, string(o.Name)}, Dir: "/",
		Stdin: bytes.NewReader(input), ExtraFiles: []*os.File{socket},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if log, err := o.openLog(); err == nil { // on a full disk the plugin does without
		defer log.Close()
		command.Stderr = log
	}
	if err := command.Start(); err != nil {
		return err
	}
	go func() { _ = command.Wait() }() // the connection tells of its death; this only collects it
	return nil
}

// listen makes the plugin's socket, in a folder that only its owner can enter.
func (o *launchConfig) listen() (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(o.Dir), 0o755); err != nil {
		return nil, err
	}
	if err := errors.Join(os.MkdirAll(filepath.Join(o.Dir, stateDir), 0o700), os.Chmod(o.Dir, 0o700)); err != nil {
		return nil, err
	}
	return atSocket(o.Dir, func(addr *net.UnixAddr) (*os.File, error) {
		_ = os.Remove(addr.Name) // if one is in the way, listening says so
		listener, err := net.ListenUnix("unix", addr)
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false)
		defer listener.Close()
		return listener.File()
	})
}

func (o *launchConfig) openLog() (*os.File, error) {
	path, flags := filepath.Join(o.Dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogSize {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(path, flags, 0o600)
}
