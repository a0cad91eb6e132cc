package alloc

import (
	"encoding/json"
	"slices"

	"caravan/model"
)

// note is what a runner must not forget even if its agent dies before the report is stored, or the disk is full.
type note struct {
	noteContent

	node    *Node
	alloc   model.AllocID
	unsaved bool
}

type noteContent struct {
	Cause model.Cause          `json:",omitempty"`
	Tasks map[string]*taskNote `json:",omitempty"`
	// Pending holds, by task, the keys of the changes whose change_mode has yet to be applied in full.
	Pending map[string][]string `json:"Owed,omitempty"`
}

// taskNote is about one run of a task.
type taskNote struct {
	Run    int
	Reason killReason `json:",omitempty"`
}

// edit returns the content for changing.
func (n *note) edit() *noteContent {
	n.unsaved = true
	return &n.noteContent
}

// about returns what is noted about a task's present run.
func (n *note) about(t *task) taskNote {
	if noted := n.Tasks[t.id.Name]; noted != nil && noted.Run == t.state.Run {
		return *noted
	}
	return taskNote{Run: t.state.Run}
}

// editTask returns what is noted about a task's present run, for changing.
func (n *note) editTask(t *task) *taskNote {
	noted := n.about(t)
	if n.Tasks == nil {
		n.Tasks = map[string]*taskNote{}
	}
	n.edit().Tasks[t.id.Name] = &noted
	return &noted
}

// addPending notes that one of a task's templates or tokens changes.
func (n *note) addPending(t *task, changing change) {
	pending := n.Pending[t.id.Name]
	if slices.Contains(pending, changing.key) {
		return
	}
	if n.Pending == nil {
		n.Pending = map[string][]string{}
	}
	n.edit().Pending[t.id.Name] = append(pending, changing.key)
}

// pendingOf picks those of a task's possible changes that it has yet to be told of.
func (n *note) pendingOf(t *task, possible []change) []change {
	return slices.DeleteFunc(possible, func(one change) bool { return !slices.Contains(n.Pending[t.id.Name], one.key) })
}

// clearPending notes that a task has been told of all changes.
func (n *note) clearPending(t *task) {
	if len(n.Pending[t.id.Name]) > 0 {
		delete(n.edit().Pending, t.id.Name)
	}
}

// save writes the note if it has changed. A stop must work on any disk, so a failure holds nothing up.
func (n *note) save() {
	if !n.unsaved {
		return
	}
	n.unsaved = false
	text, err := json.Marshal(n.noteContent)
	if err == nil {
		err = n.node.Dir(n.alloc).WriteNote(text)
	}
	if err != nil {
		n.node.warn(n.alloc, "cannot write the alloc's note", err)
	}
}

// load reads the note. One that a power cut has damaged is set aside.
func (n *note) load() {
	var content noteContent
	text, err := n.node.Dir(n.alloc).ReadNote()
	if len(text) > 0 {
		err = json.Unmarshal(text, &content)
	}
	if err != nil {
		n.node.warn(n.alloc, "cannot read the alloc's note", err)
		return
	}
	n.noteContent = content
}

// noteInterruption writes down, before its tasks are killed, that an alloc without a runner is ending. Should it get a
// runner after all, that will not take their exits for failures.
func (n *Node) noteInterruption(id model.AllocID) {
	noted := note{node: n, alloc: id}
	noted.load()
	if noted.Cause == "" {
		noted.edit().Cause = model.CauseInterrupted
		noted.save()
	}
}
