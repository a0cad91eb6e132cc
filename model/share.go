package model

import (
	"strings"
	"time"
)

// Share lets a job read the variables of its namespace that are at a path or under it. It names the job by its ID, so
// it can be made before the job is, and outlasts a purge.
type Share struct {
	Stamp

	Job     JobKey
	Prefix  string
	Created time.Time
}

// IsUnder reports whether a path is a prefix or lies below it. Only whole segments count, so shop-admin is not under shop.
func IsUnder(path, prefix string) bool {
	rest, found := strings.CutPrefix(path, prefix)
	return found && (rest == "" || rest[0] == '/')
}

// ShareCommand returns the command that lets a job read a path. A periodic or dispatched child goes by its parent.
func ShareCommand(job JobKey, path string) string {
	command, id := "agent var share", job.Family().ID
	if job.Namespace != DefaultNamespace {
		command += " -namespace " + job.Namespace
	}
	if !IsWord(id, "-_./") {
		id = "'" + strings.ReplaceAll(id, "'", `'\''`) + "'"
	}
	return command + " -job " + id + " " + path
}
