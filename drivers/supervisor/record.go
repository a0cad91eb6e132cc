package supervisor

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"syscall"
	"time"

	"caravan/drivers"
	"caravan/drivers/cgroup"
	"caravan/drivers/process"
	"caravan/model"
)

const (
	recordSuffix = ".json"
	// recordRoom is set aside for what a record gains later, so that a full disk cannot lose an exit.
	recordRoom = 256
	// maxFileName leaves room for a suffix in the 255 bytes that a filesystem allows.
	maxFileName = 240
)

// Record is all that is on disk of a task's latest run. Plugins of different versions read each other's
// records, so fields are only ever added. The environment is left out: it may hold secrets.
type Record struct {
	ID     drivers.TaskID
	Number int
	Boot   string
	Parent process.Identity // the plugin that keeps the output and records the exit
	// Main is zero until the process is known to exist. The record is first written before the fork, so a
	// plugin that dies in between leaves a run that may have begun, and is never begun again.
	Main    process.Identity
	Started time.Time

	AllocDir   string
	Logs       model.Logs
	WorkDir    string
	Credential *syscall.Credential
	NetNS      string
	Cores      []int
	Cgroup     *cgroup.Ref
	Isolation  *Isolation `json:",omitempty"`

	Exit  *model.Exit
	Ended time.Time
	// PeakMemory is set for a run that was killed for memory.
	PeakMemory uint64
	// Settled is set once no process is left and all output is in the log files.
	Settled bool
}

// Isolation is what the exec driver must know of a run after its start.
type Isolation struct {
	Capabilities uint64   // one bit for each
	VolumePaths  []string // in which commands are looked for
	Resolver     *string  // the job's namespace, if the task asks the driver's resolver
}

// Process describes a process that runs as the task does.
func (r *Record) Process(argv, env []string) *process.Spec {
	return &process.Spec{Argv: argv, Env: env, Dir: r.WorkDir, Credential: r.Credential, NetNS: r.NetNS, Cores: r.Cores}
}

// FileName names a task's record and FIFOs.
func FileName(id drivers.TaskID) string {
	name := url.PathEscape(string(id.Alloc) + "." + id.Name)
	if len(name) > maxFileName { // escaping triples the bytes of a name that is not in ASCII
		return fmt.Sprintf("%s.%x", url.PathEscape(string(id.Alloc)), sha256.Sum256([]byte(id.Name)))
	}
	return name
}

// Marker is a variable that a run's processes inherit, by which they can be found without a cgroup.
func (r *Record) Marker() string {
	return "CARAVAN_TASK_RUN=" + FileName(r.ID) + "." + strconv.Itoa(r.Number)
}

func (r *Record) public() drivers.Run {
	return drivers.Run{Number: r.Number, Started: r.Started, Exit: r.Exit, Ended: r.Ended, PeakMemory: r.PeakMemory}
}

// Write overwrites the record in place. It does not sync: what loses the page cache ends the task too.
func (r *Record) Write(path string) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if r.Main.PID == 0 {
		data = append(data, bytes.Repeat([]byte{' '}, recordRoom)...)
	}
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CREAT|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return &os.PathError{Op: "open", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(fd), path) // os.OpenFile would spend five calls on offering it to the poller
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// ReadRecord reads a record. It ignores what follows the record, which is spare room or the end of a longer one.
func ReadRecord(path string) (Record, error) {
	var r Record
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.NewDecoder(bytes.NewReader(data)).Decode(&r)
	}
	if err == nil && (r.Number < 1 || r.Settled && r.Exit == nil) {
		err = fmt.Errorf("%s is not the record of a run", path)
	}
	return r, err
}
