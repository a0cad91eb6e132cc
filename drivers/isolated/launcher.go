package isolated

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/drivers"
	"caravan/drivers/process"
	"caravan/drivers/supervisor"
	"caravan/model"
)

// umask is that of tasks, and of the mount points that are made for them, whatever the agent's is.
const umask = 0o022

// launcher implements [supervisor.Launcher].
type launcher struct {
	options   Options
	policy    policy
	scratch   string // a folder that each new mount namespace may mount over
	resolvers *resolvers
	unusable  error // set by Describe, which is called before any start
}

func (l *launcher) Describe(limits supervisor.Limits) model.DriverStatus {
	l.unusable = l.options.obstacle(limits)
	return l.options.describe(limits)
}

func (l *launcher) Plan(spec *drivers.TaskSpec, rec *supervisor.Record, progress func(string)) (*process.Spec, error) {
	if l.unusable != nil {
		return nil, fmt.Errorf("the exec driver is not available on this node: %w", l.unusable)
	}
	var config taskConfig
	err := drivers.DecodeConfig(spec.Config, &config)
	if err := errors.Join(err, config.check()); err != nil {
		return nil, err
	}
	user, err := l.policy.account(spec.User)
	if err != nil {
		return nil, err
	}
	capabilities, err := l.policy.capabilitiesOf(&config, user.Credential.Uid == 0)
	hostPIDs, pidErr := l.policy.sharesHost("pid_mode", config.PIDMode, l.policy.DefaultPIDMode)
	hostIPC, ipcErr := l.policy.sharesHost("ipc_mode", config.IPCMode, l.policy.DefaultIPCMode)
	err = errors.Join(err, pidErr, ipcErr)
	rec.Credential, rec.WorkDir = user.Credential, cmp.Or(config.WorkDir, "/")
	rec.Isolation = &supervisor.Isolation{Capabilities: uint64(capabilities)}
	for _, mount := range spec.Mounts {
		err = errors.Join(err, checkMount(mount.TaskPath, mount.Propagation))
		rec.Isolation.VolumePaths = append(rec.Isolation.VolumePaths, filepath.Join("/", mount.TaskPath))
	}
	if err != nil {
		return nil, err
	}
	warnOfClosedVolumes(spec.Mounts, user.Credential, capabilities, progress)

	root := &rootFS{
		taskDir: filepath.Join(spec.AllocDir, spec.ID.Name), sharedDir: filepath.Join(spec.AllocDir, "alloc"),
		systemFolders: l.options.SystemFolders, volumes: spec.Mounts, scratch: l.scratch,
		private: l.options.Private, showHostProc: hostPIDs || l.policy.AllowHostNamespaces,
		resolvConf: l.resolvers.configure(spec, rec, progress),
	}
	env := process.MergeEnv(baseEnv(user), spec.Env)
	return command(rec, append([]string{config.Command}, config.Args...), env, func(c *child) error {
		namespaces := unix.CLONE_NEWNS
		if !hostIPC {
			namespaces |= unix.CLONE_NEWIPC
		}
		if err := unix.Unshare(namespaces); err != nil {
			return fmt.Errorf("making the task's namespaces: %w", err)
		}
		unix.Umask(umask)
		c.newPIDNamespace = !hostPIDs
		c.mountProc()
		return root.enter()
	}), nil
}

func (*launcher) Command(rec *supervisor.Record, main *process.Handle, argv, env []string) (*process.Spec, error) {
	return command(rec, argv, env, func(*child) error {
		if err := main.JoinNamespaces(unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC); err != nil {
			return fmt.Errorf("entering the task: %w", err)
		}
		unix.Umask(umask)
		return nil
	}), nil
}

// command describes a process of a task. enter moves the thread that forks it into the task's namespaces.
func command(rec *supervisor.Record, argv, env []string, enter func(*child) error) *process.Spec {
	spec := rec.Process(argv, env)
	spec.ForkExec = func(argv []string, attr *syscall.ProcAttr) (int, error) {
		capabilities, err := capabilitySet(rec.Isolation.Capabilities).limitThread()
		if err != nil {
			return 0, err
		}
		var c child
		defer c.free()
		if err := enter(&c); err != nil {
			return 0, err
		}
		// From here on, paths mean what they do to the task.
		var candidates []string
		for _, dir := range append([]string{"/local", "/"}, rec.Isolation.VolumePaths...) {
			candidates = append(candidates, filepath.Join(dir, argv[0]))
		}
		program, mode := process.FindProgram(argv[0], candidates, attr.Dir, attr.Env)
		if program == "" {
			return 0, &process.ExecError{Program: argv[0], Dir: attr.Dir, Err: errors.New(
				"the command was not found in the task's folder, its local/, its volumes or the system folders that it sees")}
		}
		c.become(attr.Sys.Credential, capabilities)
		if mode&0o111 == 0 {
			c.makeExecutable(program, mode)
		}
		return c.run(program, argv[1:], attr)
	}
	return spec
}

// account finds the user that a task runs as, and holds it to the node's settings.
func (p *policy) account(name string) (supervisor.Account, error) {
	name = cmp.Or(name, defaultUser)
	user, err := p.users.Account(name)
	if err != nil {
		return user, err
	}
	ids := append([]uint32{user.Credential.Uid, user.Credential.Gid}, user.Credential.Groups...)
	if slices.Contains(ids, 0) && !p.AllowRoot {
		return user, needsConsent(fmt.Sprintf("user %q, who is root or in root's group,", name), "allow_root = true")
	}
	return user, nil
}

// warnOfClosedVolumes explains the "permission denied" that a task is about to meet, as in a volume that root has just made.
func warnOfClosedVolumes(volumes []drivers.Mount, user *syscall.Credential, has capabilitySet, progress func(string)) {
	for _, volume := range volumes {
		var stat unix.Stat_t
		if volume.ReadOnly || has&(1<<unix.CAP_DAC_OVERRIDE) != 0 || unix.Stat(volume.HostPath, &stat) != nil {
			continue
		}
		inGroup := stat.Gid == user.Gid || slices.Contains(user.Groups, stat.Gid)
		if stat.Uid != user.Uid && stat.Mode&unix.S_IWOTH == 0 && (!inGroup || stat.Mode&unix.S_IWGRP == 0) {
			progress(fmt.Sprintf("The task's user, %d, may not write to %s, which belongs to user %d and has mode %#o",
				user.Uid, volume.TaskPath, stat.Uid, stat.Mode&0o777))
		}
	}
}

// baseEnv is what a task has besides the variables that it is given. The rest of the agent's environment may hold secrets.
func baseEnv(user supervisor.Account) []string {
	locale := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name := process.EnvName(variable)
		return name != "LANG" && name != "TZ" && !strings.HasPrefix(name, "LC_")
	})
	return slices.Concat([]string{"PATH=" + process.DefaultPath, "TMPDIR=/tmp"}, locale, user.Env)
}

// inherited is baseEnv for the agent. A task with a bad user fails when it starts, so that error can wait.
func inherited(task *model.Task) []string {
	user, _ := supervisor.UserPolicy{}.Account(cmp.Or(task.User, defaultUser))
	return baseEnv(user)
}
