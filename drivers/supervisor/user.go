package supervisor

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"caravan/internal/ranges"
)

// Account is who a task runs as.
type Account struct {
	Credential *syscall.Credential // nil for the agent's own user
	Env        []string
}

// UserPolicy is the users and groups that a node lets no task of a driver run as. The zero value allows all.
type UserPolicy struct{ deniedUIDs, deniedGIDs ranges.List }

// ParseUserPolicy reads the settings denied_host_uids and denied_host_gids, which are such as "0,100-999".
func ParseUserPolicy(deniedUIDs, deniedGIDs string) (UserPolicy, error) {
	uids, uidErr := parseIDRanges("denied_host_uids", deniedUIDs)
	gids, gidErr := parseIDRanges("denied_host_gids", deniedGIDs)
	return UserPolicy{uids, gids}, errors.Join(uidErr, gidErr)
}

func parseIDRanges(setting, text string) (ranges.List, error) {
	ids, err := ranges.Parse(text, math.MaxUint32)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return ids, nil
}

// Account finds the user that a task names, by name or number, and holds it to the policy.
func (p UserPolicy) Account(name string) (Account, error) {
	own := &syscall.Credential{Uid: uint32(os.Geteuid()), Gid: uint32(os.Getegid())}
	if name == "" {
		return Account{}, p.allow(own)
	}
	found, err := user.Lookup(name)
	if err != nil {
		found, err = user.LookupId(name)
	}
	if err != nil {
		return Account{}, fmt.Errorf("this node has no user %q in /etc/passwd; add it, or change the task's user", name)
	}
	credential, err := credentialOf(found)
	if err != nil {
		return Account{}, fmt.Errorf("reading the groups of user %q: %w", name, err)
	}
	a := Account{Env: []string{"HOME=" + found.HomeDir, "USER=" + found.Username, "LOGNAME=" + found.Username}}
	if own.Uid == 0 {
		a.Credential = credential
	} else if credential.Uid != own.Uid {
		return Account{}, fmt.Errorf("only an agent that runs as root can run a task as user %q", name)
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

func (p UserPolicy) allow(c *syscall.Credential) error {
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
