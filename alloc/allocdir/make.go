package allocdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path"
	"slices"
	"strconv"
	"strings"

	"caravan/alloc/confine"
	"caravan/drivers/builtin"
	"caravan/model"
)

// Owner is the user and group that a task's files belong to.
type Owner struct{ UID, GID int }

// IDs returns the user and the group, which are nil if the owner is.
func (o *Owner) IDs() (uid, gid *int) {
	if o == nil {
		return nil, nil
	}
	return &o.UID, &o.GID
}

// OwnerOf returns the host's user that a task runs as. It is nil for a task that runs as the agent's user, and
// for a container, whose users are its image's.
func OwnerOf(task *model.Task) (*Owner, error) {
	name := hostUser(task)
	if name == "" {
		return nil, nil
	}
	lookup := user.Lookup
	if _, err := strconv.Atoi(name); err == nil {
		lookup = user.LookupId
	}
	found, err := lookup(name)
	if err != nil {
		return nil, fmt.Errorf("task %q is to run as %q, who is not a user of this node: %w", task.Name, name, err)
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	return &Owner{uid, gid}, errors.Join(uidErr, gidErr)
}

// Make builds the folder for a group's tasks, or finishes building it. It reports whether the folder is new, in
// which case no task can have run in it.
func (d Dir) Make(tasks []*model.Task) (isNew bool, err error) {
	for _, task := range tasks {
		if !fs.ValidPath(task.Name) || strings.Contains(task.Name, "/") ||
			task.Name == "." || task.Name == Shared || isCaravans(task.Name) {
			return false, fmt.Errorf("%q cannot be the name of a task's folder; rename the task", task.Name)
		}
	}
	err = os.Mkdir(d.path, 0o700)
	isNew = err == nil
	if !isNew && !errors.Is(err, fs.ErrExist) {
		return false, err
	}
	return isNew, d.within(func(root *os.Root) error {
		// The note is made last, so it vouches for the rest.
		if !isNew {
			if _, err := root.Lstat(NoteFile); err == nil {
				return nil
			}
		}
		if err := makeShared(root, tasks); err != nil {
			return err
		}
		for _, task := range tasks {
			if err := makeTask(root, task); err != nil {
				return err
			}
		}
		return reserveNote(root)
	})
}

// hostUser names the host's user that a task runs as. It is empty for the agent's own, and for a user of an image.
func hostUser(task *model.Task) string {
	traits := builtin.Traits(task.Driver)
	if traits.OwnUsers {
		return ""
	}
	return cmp.Or(task.User, traits.DefaultUser)
}

// mixedUsers reports whether any of the tasks may run as another user than the agent's.
func mixedUsers(tasks []*model.Task) bool {
	return slices.ContainsFunc(tasks, func(t *model.Task) bool { return hostUser(t) != "" || builtin.Traits(t.Driver).OwnUsers })
}

func makeShared(root *os.Root, tasks []*model.Task) error {
	if err := makeFolders(root, Shared, "data", "logs", "tmp"); err != nil || !mixedUsers(tasks) {
		return err
	}
	// A task with a root of its own gets its folders mounted, so only the others need a way in from the top.
	if slices.ContainsFunc(tasks, func(t *model.Task) bool { return hostUser(t) != "" && !builtin.Traits(t.Driver).OwnFiles }) {
		if err := root.Chmod(".", 0o711); err != nil {
			return err
		}
	}
	return errors.Join(chmod(root, 0o777, Shared, dataDir, Shared+"/tmp"), root.Chmod(logsDir, 0o755))
}

func makeTask(root *os.Root, task *model.Task) error {
	if err := makeFolders(root, task.Name, Local, Secrets, "tmp"); err != nil {
		return err
	}
	inner := []string{task.Name + "/" + Local, task.Name + "/" + Secrets, task.Name + "/tmp"}
	if builtin.Traits(task.Driver).OwnUsers {
		// Any user in the container may write, while the task's folder shuts out those of the host.
		return errors.Join(root.Chmod(task.Name, 0o700), chmod(root, 0o777, inner...))
	}
	owner, err := OwnerOf(task)
	if owner == nil || err != nil {
		return err
	}
	for _, name := range append(inner, task.Name) {
		if err := root.Lchown(name, owner.UID, owner.GID); err != nil {
			return fmt.Errorf("giving the task's folder to %q, which takes root: %w", hostUser(task), err)
		}
	}
	return nil
}

// makeFolders makes a folder and those inside it, unless they exist.
func makeFolders(root *os.Root, name string, inside ...string) error {
	if err := mkdir(root, name); err != nil {
		return err
	}
	folder, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	for _, name := range inside {
		if err := mkdir(folder, name); err != nil {
			return err
		}
	}
	return nil
}

func mkdir(root *os.Root, name string) error {
	mode := fs.FileMode(0o755)
	if name == Secrets {
		mode = 0o700
	}
	if err := root.Mkdir(name, mode); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func chmod(root *os.Root, mode fs.FileMode, names ...string) error {
	for _, name := range names {
		if err := root.Chmod(name, mode); err != nil {
			return err
		}
	}
	return nil
}

// WriteFile makes a file for a task, in place of any that has its name. The owner may be nil.
func (d Dir) WriteFile(task, name string, content []byte, mode fs.FileMode, owner *Owner) error {
	folder, name, err := confine.Task{AllocDir: d.path, Name: task}.Open(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if err := folder.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if owner != nil {
		err = errors.Join(err, file.Chown(owner.UID, owner.GID))
	}
	return errors.Join(err, file.Chmod(mode), file.Close())
}
