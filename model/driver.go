package model

// DriverTraits says what a driver isolates, and how far its tasks are trusted. Code outside the drivers decides by
// these, and not by a driver's name. They are not stored: they belong to the program, and are looked up by name.
type DriverTraits struct {
	// OwnFiles is set if a task has a root folder of its own, in which its folders are /alloc, /local and /secrets.
	OwnFiles bool
	// OwnUsers is set if a task's user is one of its image's, which the host does not know.
	OwnUsers bool
	// DefaultUser is the host's user that a task runs as if it names none. If it is empty, that is the agent's.
	DefaultUser string
	// OwnNetwork is set if a task can join only a network namespace that its driver has made. Such a driver also
	// sets the task's host name and resolvers.
	OwnNetwork bool
	// Mounts is set if the driver can put a volume into a task.
	Mounts bool
	// RootOnNode is set if whoever chooses what a task runs can do anything on its node.
	RootOnNode bool
}
