package store

import (
	"encoding/binary"
	"fmt"
	"maps"

	"caravan/model"
)

// Disk keeps entries across restarts.
type Disk interface {
	// Load returns every entry. If the disk is damaged it returns those that are sound, says what happened,
	// and starts afresh, empty.
	Load() (entries []Entry, damage string, err error)
	// Commit makes all of the changes durable, or none. An entry without a value is deleted.
	Commit(changes []Entry) error
	Close() error
}

// Entry is a key and a value on disk. A key is a record's kind and name, or vectorPrefix and a writer.
type Entry struct{ Key, Value []byte }

const vectorPrefix = 0

// Sealer encrypts variables, and the other secret records, at rest.
type Sealer interface {
	Seal(plain []byte) []byte
	// Unseal also reports whether Seal would still use the same key.
	Unseal(sealed []byte) (plain []byte, current bool, err error)
}

// Reseal encrypts the variables on disk anew, with another sealer.
func (s *Store) Reseal(sealer Sealer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.Sealer = sealer
	for key := range s.replica.records {
		if key.Kind.secret() {
			s.backlog().keys[key] = true
		}
	}
}

// changeSet is the state of a batch's records at one moment, so that they can be encoded outside the lock.
type changeSet struct {
	codec   Codec
	sealer  Sealer
	records map[Key]*Record // nil for those deleted
	vector  Vector
}

func (s *Store) snapshot(b *batch) changeSet {
	if b == nil {
		return changeSet{}
	}
	set := changeSet{s.codec, s.options.Sealer, make(map[Key]*Record, len(b.keys)), make(Vector, len(b.writers))}
	for key := range b.keys {
		set.records[key] = s.replica.records[key]
	}
	for writer := range b.writers {
		set.vector[writer] = s.replica.vector[writer]
	}
	return set
}

func (c changeSet) entries() []Entry {
	entries := make([]Entry, 0, len(c.records)+len(c.vector))
	for key, r := range c.records {
		entry := Entry{Key: append([]byte{byte(key.Kind)}, key.Name...)}
		if r != nil {
			entry.Value = c.codec.Encode(r)
			if key.Kind.secret() {
				entry.Value = c.sealer.Seal(entry.Value)
			}
		}
		entries = append(entries, entry)
	}
	for writer, index := range c.vector {
		entries = append(entries, Entry{
			Key:   binary.BigEndian.AppendUint64([]byte{vectorPrefix}, uint64(writer)),
			Value: binary.BigEndian.AppendUint64(nil, uint64(index)),
		})
	}
	return entries
}

func (s *Store) load() error {
	entries, damage, err := s.options.Disk.Load()
	if err != nil {
		return err
	}
	s.damage = damage
	var stale []Key
	for _, entry := range entries {
		if entry.Key[0] != vectorPrefix {
			key, current, err := s.loadRecord(entry)
			if err != nil {
				return err
			}
			if !current || damage != "" {
				stale = append(stale, key)
			}
		} else if damage == "" {
			// After damage the vector is left empty. It covers the creation of the records that were lost, so this node
			// would take them for deleted, and every peer would delete them too.
			s.advance(Dot{Writer(binary.BigEndian.Uint64(entry.Key[1:])), model.Index(binary.BigEndian.Uint64(entry.Value))})
		}
	}
	if damage != "" {
		s.dropDanglingHeads()
	}
	s.view.nameStrangers()
	s.replica.forgotten = maps.Clone(s.replica.vector)
	s.view.restart(s.nextIndex())
	s.commits = newCommits()
	for _, key := range stale {
		s.backlog().keys[key] = true
	}
	return nil
}

// dropDanglingHeads removes the heads whose versions were lost to damage. Say that this node stored version 5 of a job,
// which reached no peer, and that the damage took the version but not the head. The head would beat the peers', which
// names version 4. Every node would then look for version 5, and the job would vanish.
func (s *Store) dropDanglingHeads() {
	for key, value := range s.values {
		if h, ok := value.(*head); ok && s.view.Job(h.Job) == nil {
			s.set(&Record{Key: key}, nil, false)
		}
	}
}

// inTheClear reports whether a secret record was stored by a release that did not know its kind, and so did not encrypt it.
func (s *Store) inTheClear(entry Entry) bool {
	var r Record
	return s.codec.Decode(entry.Value, &r) == nil && r.Key == Key{Kind(entry.Key[0]), string(entry.Key[1:])}
}

// loadRecord also reports whether the entry is as it would be written now.
func (s *Store) loadRecord(entry Entry) (key Key, current bool, err error) {
	data, current := entry.Value, true
	switch kind := Kind(entry.Key[0]); {
	case !kind.secret():
	case kind != KindVariable && s.inTheClear(entry):
		current = false
	default:
		data, current, err = s.options.Sealer.Unseal(data)
		if err != nil {
			return key, false, fmt.Errorf("cannot decrypt the stored variables: %w", err)
		}
	}
	in := decoded{record: new(Record)}
	if err := s.codec.Decode(data, in.record); err != nil {
		return key, false, fmt.Errorf("cannot read the stored record %q: %w", entry.Key[1:], err)
	}
	in.value, in.err = s.codec.Value(in.record)
	s.set(in.record, in.value, false)
	s.noteUnreadable(in)
	return in.record.Key, current, nil
}
