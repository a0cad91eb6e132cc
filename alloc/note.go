package alloc

import (
	"encoding/json"
	"slices"

	"caravan/model"
)

// note is what a runner must not forget even if its agent dies before the report is stored, or the disk is full.
type note struct {
	noteContent
	unsaved bool
}

type noteContent struct {
	Cause model.Cause          `json:",omitempty"`
	Tasks map[string]*taskNote `json:",omitempty"`
	// Owed holds, by task, the destinations of the templates whose change_mode has yet to be applied in full.
	Owed map[string][]string `json:",omitempty"`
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

// owe notes that one of a task's templates changes.
func (n *note) owe(t *task, changing model.Template) {
	owed := n.Owed[t.id.Name]
	if slices.Contains(owed, changing.Destination) {
		return
	}
	if n.Owed == nil {
		n.Owed = map[string][]string{}
	}
	n.edit().Owed[t.id.Name] = append(owed, changing.Destination)
}

// owed picks those of a task's templates whose change it has yet to be told of.
func (n *note) owed(t *task, templates []model.Template) []model.Template {
	return slices.DeleteFunc(templates, func(spec model.Template) bool { return !slices.Contains(n.Owed[t.id.Name], spec.Destination) })
}

// settle notes that a task is owed nothing.
func (n *note) settle(t *task) {
	if len(n.Owed[t.id.Name]) > 0 {
		delete(n.edit().Owed, t.id.Name)
	}
}

// saveNote writes the note if it has changed. A stop must work on any disk, so a failure holds nothing up.
func (r *Runner) saveNote() {
	if !r.note.unsaved {
		return
	}
	r.note.unsaved = false
	text, err := json.Marshal(r.note.noteContent)
	if err == nil {
		err = r.dir.WriteNote(text)
	}
	if err != nil {
		r.warn("cannot write the alloc's note", err)
	}
}

// loadNote reads the note. One that a power cut has damaged is set aside.
func (r *Runner) loadNote() {
	var content noteContent
	text, err := r.dir.ReadNote()
	if len(text) > 0 {
		err = json.Unmarshal(text, &content)
	}
	if err != nil {
		r.warn("cannot read the alloc's note", err)
		return
	}
	r.note.noteContent = content
}

// Disown writes down, before its tasks are killed, that an alloc without a runner is ending. Should it get a runner
// after all, that will not take their exits for failures.
func (n *Node) Disown(id model.AllocID) {
	r := &Runner{node: n, dir: n.Dir(id), id: id}
	r.loadNote()
	if r.note.Cause == "" {
		r.note.edit().Cause = model.CauseInterrupted
		r.saveNote()
	}
}
