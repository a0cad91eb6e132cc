package rawexec

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// account is who a task runs as.
type account struct {
	credential *syscall.Credential // nil for the agent's own user
	env        []string
}

// account finds the user that a task names, by name or number, and holds it to the node's settings.
func (p *policy) account(name string) (account, error) {
	own := &syscall.Credential{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())}
	if name == "" {
		return account{}, p.allow(own)
	}
	found, err := user.Lookup(name)
	if err != nil {
		found, err = user.LookupId(name)
	}
	if err != nil {
		return account{}, fmt.Errorf("this node has no user %q in /etc/passwd; add it, or change the task's user", name)
	}
	credential, err := credentialOf(found)
	if err != nil {
		return account{}, fmt.Errorf("reading the groups of user %q: %w", name, err)
	}
	a := account{env: []string{"HOME=" + found.HomeDir, "USER=" + found.Username, "LOGNAME=" + found.Username}}
	if own.Uid == 0 {
		a.credential = credential
	} else if credential.Uid != own.Uid {
		return account{}, fmt.Errorf("only an agent that runs as root can run a task as user %q", name)
	}
	return a, p.allow(credential)
}

func credentialOf(u *user.User) (*syscall.Credential, error) {
	groups, err := u.GroupIds()
	if err != nil {
		return nil, err
	}
	var ids []uint32
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, err
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}

func (p *policy) allow(c *syscall.Credential) error {
	if p.deniedUIDs.Contains(c.Uid) {
		return fmt.Errorf("this node's denied_host_uids forbids user %d; give the task another user", c.Uid)
	}
	for _, gid := range append([]uint32{c.Gid}, c.Groups...) {
		if p.deniedGIDs.Contains(gid) {
			return fmt.Errorf("this node's denied_host_gids forbids group %d; give the task another user", gid)
		}
	}
	return nil
}
