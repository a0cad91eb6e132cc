package docker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/docker/docker/api/types/container"
	"google.golang.org/protobuf/encoding/protowire"

	"caravan/drivers/logs"
	"caravan/model"
)

// The engine's logging driver "local" appends to container.log, which it renames to container.log.1, .2 and so on as it
// rotates. A file is a row of entries: a length, a LogEntry of the engine's protocol for logging plugins, and the length
// again. Unlike json-file, it keeps the bytes as they were written.
const (
	engineLogFile  = "container.log"
	engineLogFiles = 6
	lengthSize     = 4
	// longestEntry is well over what the engine writes, since it cuts lines at longestMessage.
	longestEntry = 2 * longestMessage
	// headSize covers the time of a file's first entry, and so tells it from all others whatever it is named by now.
	headSize = 24
)

// defaultLogging returns the engine's log for a task that chooses none. It holds the output that the driver has yet to
// copy, as while it is down. Its full files are larger than all of the task's own, so what it drops would by then have
// been rotated out of those too.
func defaultLogging(limits model.Logs) container.LogConfig {
	const leastMB = 25
	return container.LogConfig{Type: "local", Config: map[string]string{
		"max-size": strconv.Itoa(max(limits.MaxFiles*limits.MaxFileSizeMB/(engineLogFiles-2), leastMB)) + "m",
		"max-file": strconv.Itoa(engineLogFiles),
		"compress": "false",
		"mode":     "blocking", // whatever the engine's own default, since the other mode drops lines
	}}
}

// readableLog returns the folder of a container's default log, or "" if this process cannot enter it, as without root.
func (e *engine) readableLog(id string) string {
	dir := filepath.Join(e.info.DockerRootDir, "containers", id)
	if _, err := os.ReadDir(dir); err != nil {
		return ""
	}
	return filepath.Join(dir, "local-logs")
}

// engineFile is one open file of the engine's log.
type engineFile struct {
	*os.File
	head []byte
}

// engineFiles is a container's log at one moment, the newest file first.
type engineFiles []engineFile

// openEngineFiles opens the files that have an entry. Rotation moves files only to higher numbers, so going upwards may
// meet one twice, but never misses one.
func openEngineFiles(dir string) (files engineFiles, err error) {
	for number := range engineLogFiles {
		path := filepath.Join(dir, engineLogFile)
		if number > 0 {
			path += "." + strconv.Itoa(number)
		}
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		head := make([]byte, headSize)
		if err == nil {
			_, err = file.ReadAt(head, 0)
		}
		if err == nil && files.index(head) < 0 {
			files = append(files, engineFile{file, head})
			continue
		}
		file.Close()
		if err != nil && !errors.Is(err, io.EOF) {
			files.closeAllBut(-1)
			return nil, err
		}
	}
	return files, nil
}

func (files engineFiles) index(head []byte) int {
	for i, file := range files {
		if bytes.Equal(file.head, head) {
			return i
		}
	}
	return -1
}

func (files engineFiles) closeAllBut(keep int) {
	for i, file := range files {
		if i != keep {
			file.Close()
		}
	}
}

// decodeEntries appends the text of the entries in data to each stream's, and returns how much of data it has used.
// It leaves an entry that is not whole yet, unless data is all that there will ever be.
//
// A full disk or a crash of the engine can leave half an entry in the middle of a file. It is passed over byte by byte,
// until the two lengths around an entry agree again.
func decodeEntries(data []byte, complete bool, stdout, stderr *[]byte) (used int) {
	for len(data)-used >= lengthSize {
		rest := data[used:]
		length := binary.BigEndian.Uint32(rest)
		if length > longestEntry {
			used++
			continue
		}
		end := lengthSize + int(length)
		whole := len(rest) >= end+lengthSize
		switch {
		case !whole && !complete:
			return used
		case whole && binary.BigEndian.Uint32(rest[end:]) == length && decodeEntry(rest[lengthSize:end], stdout, stderr):
			used += end + lengthSize
		default:
			used++
		}
	}
	return used
}

// The fields of a LogEntry, and of its metadata for the parts of a line.
const (
	fieldSource, fieldLine, fieldPartial, fieldMetadata protowire.Number = 1, 3, 4, 5
	fieldLastPart                                       protowire.Number = 1
)

// decodeEntry appends an entry's text to its stream's, and reports whether it is an entry. The engine takes the newline
// off each line, and marks as partial what came without one. It uses no generated type, which would allocate for each line.
func decodeEntry(entry []byte, stdout, stderr *[]byte) bool {
	var source, line []byte
	var partial, lastPart bool
	for len(entry) > 0 {
		number, value, rest := nextField(entry)
		switch number {
		case 0:
			return false
		case fieldSource:
			source = value
		case fieldLine:
			line = value
		case fieldPartial:
			partial = true // a field that is false is left out
		case fieldMetadata:
			first, _, _ := nextField(value)
			lastPart = first == fieldLastPart
		default: // such as the time
		}
		entry = rest
	}
	to := stdout
	if string(source) == string(logs.Stderr) {
		to = stderr
	} else if string(source) != string(logs.Stdout) {
		return false
	}
	*to = append(*to, line...)
	if !partial || lastPart {
		*to = append(*to, '\n')
	}
	return true
}

// nextField returns the number of a message's first field, or 0 if it has none, and its value if that is a string of bytes.
func nextField(message []byte) (number protowire.Number, value, rest []byte) {
	number, kind, tagSize := protowire.ConsumeTag(message)
	if tagSize < 0 {
		return 0, nil, nil
	}
	var size int
	if kind == protowire.BytesType {
		value, size = protowire.ConsumeBytes(message[tagSize:])
	} else {
		size = protowire.ConsumeFieldValue(number, kind, message[tagSize:])
	}
	if size < 0 {
		return 0, nil, nil
	}
	return number, value, message[tagSize+size:]
}
