package artifact

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"caravan/internal/retry"
	"caravan/model"
)

// sizePeriod is how often a clone is measured while it grows.
const sizePeriod = 2 * time.Second

// gitProtocols leaves out file and ext, by which a source or a submodule could reach into the node.
func gitProtocols() []string { return []string{"https", "http", "ssh", "git"} }

func (s *source) takeGitOptions(mode model.ArtifactMode) (err error) {
	if mode == model.ArtifactFile && s.part == "" { // the file is the end of the URL
		s.url.Path, s.part = filepath.Dir(s.url.Path), filepath.Base(s.url.Path)
	}
	s.ref, s.depth = s.take("ref"), s.take("depth")
	if n, err := strconv.Atoi(s.depth); s.depth != "" && (err != nil || n < 1) {
		return fmt.Errorf("the option depth is %q, but must be a number above 0", s.depth)
	}
	if strings.HasPrefix(s.ref, "-") {
		return fmt.Errorf("the option ref is %q, which is no branch, tag or commit", s.ref)
	}
	if s.url.Query().Get("checksum") != "" {
		return errors.New("a repository has no checksum: set the option ref to a commit instead")
	}
	s.sshKey, err = base64.StdEncoding.DecodeString(s.take("sshkey"))
	if err != nil {
		return errors.New("the option sshkey must be a private key in base64")
	}
	return nil
}

// clone gathers an artifact from a repository. It takes go-getter's sources and options, but runs git itself:
// go-getter ends only git and not its helpers, and so waits for ever on a server that has stalled.
func (f *fetch) clone(ctx context.Context) error {
	env, err := f.gitEnv()
	if err != nil {
		return err
	}
	if err := os.Mkdir(f.tree(), 0o755); err != nil {
		return err
	}

	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watcher.Go(func() { cancel(f.watchSize(ctx)) })
	for _, args := range f.gitCommands() {
		if err := f.git(ctx, env, args); err != nil {
			return err
		}
	}
	return nil
}

// gitCommands returns the arguments of each call to git.
func (f *fetch) gitCommands() [][]string {
	ref, depth := f.source.ref, f.source.depth
	clone := []string{"clone", "--quiet"}
	var commands [][]string
	switch {
	case depth != "" && ref != "":
		clone = append(clone, "--depth", depth, "--branch", ref)
	case depth != "":
		clone = append(clone, "--depth", depth)
	case ref != "":
		commands = append(commands, []string{"checkout", "--quiet", ref, "--"})
	}
	commands = slices.Insert(commands, 0, append(clone, "--", f.source.url.String(), "."))
	return append(commands, []string{"submodule", "update", "--quiet", "--init", "--recursive"})
}

func (f *fetch) gitEnv() ([]string, error) {
	env := append(os.Environ(), "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL="+strings.Join(gitProtocols(), ":"))
	if f.spec.Insecure {
		env = append(env, "GIT_SSL_NO_VERIFY=1")
	}
	count := 0
	for name, value := range f.spec.Headers {
		env = append(env,
			fmt.Sprintf("GIT_CONFIG_KEY_%d=http.%s://%s.extraHeader", count, f.source.url.Scheme, f.source.url.Host),
			fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s: %s", count, name, value),
			fmt.Sprintf("GIT_CONFIG_COUNT=%d", count+1)) // of several values, the last is passed on
		count++
	}
	if len(f.source.sshKey) == 0 {
		return env, nil
	}
	path := filepath.Join(f.staging, "key")
	return append(env, "KEY_FILE="+path, `GIT_SSH_COMMAND=ssh -i "$KEY_FILE"`), os.WriteFile(path, f.source.sshKey, 0o600)
}

func (f *fetch) git(ctx context.Context, env, args []string) error {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env = f.tree(), env
	// A session of its own has no terminal for ssh to ask at, and can be ended as a whole.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	_, err := cmd.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return finalf("git is not installed on this node")
	case exited:
		return fmt.Errorf("git %s: %s", args[0], exit.Stderr)
	default:
		return err
	}
}

// watchSize returns once the clone is over a limit, or the context has ended.
func (f *fetch) watchSize(ctx context.Context) error {
	for retry.Sleep(ctx, sizePeriod) == nil {
		if err := f.checkSize(f.tree()); err != nil {
			return err
		}
	}
	return nil
}
