package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/go-units"
)

// These space the progress events of a pull, so that they do not crowd out a task's other events.
const firstReport, reportEvery = 2 * time.Second, 10 * time.Second

// message is one line of the engine's answer to a pull, load or import.
type message struct {
	ID     string
	Status string
	Error  string
	Bytes  struct{ Current, Total int64 } `json:"progressDetail"`
}

// readMessages reads an answer to its end, and returns the failure that it reports, if any.
func readMessages(answer io.Reader, each func(message)) error {
	for decoder := json.NewDecoder(answer); ; {
		var m message
		switch err := decoder.Decode(&m); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case m.Error != "":
			return errors.New(m.Error)
		}
		each(m)
	}
}

func (m *images) pull(ctx context.Context, e *engine, name reference.Named, request imageRequest) error {
	short := reference.FamiliarString(name)
	login, err := m.settings.login(ctx, reference.Domain(name), request.config)
	if err != nil {
		return fmt.Errorf("finding a login for %s: %w", short, err)
	}
	request.progress("Downloading image " + short)

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := m.settings.pullSilence
	watchdog := time.AfterFunc(silence, func() { cancel(fmt.Errorf("nothing arrived for %s", silence)) })
	defer watchdog.Stop()

	answer, err := e.ImagePull(ctx, name.String(), image.PullOptions{RegistryAuth: login})
	if err == nil {
		defer answer.Close()
		layers, latest, nextReport := pullProgress{}, map[string]message{}, time.Now().Add(firstReport)
		err = readMessages(answer, func(m message) {
			if latest[m.ID] == m {
				return // with the containerd image store, the engine keeps repeating how far a stalled layer has come
			}
			latest[m.ID] = m
			watchdog.Reset(silence)
			layers.note(m)
			if len(layers) > 0 && time.Now().After(nextReport) {
				request.progress(layers.String())
				nextReport = time.Now().Add(reportEvery)
			}
		})
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("pulling %s: %w", short, cmp.Or(context.Cause(ctx), err))
	if refused(err) {
		return final(err)
	}
	return err
}

// refused reports whether a registry has said that an image is missing or a login wrong. The engine passes
// some of those answers on as faults of its own, with only their text to tell.
func refused(err error) bool {
	refusals := []string{"unauthorized: ", "no basic auth credentials", "401 Unauthorized", "403 Forbidden", "pull access denied"}
	return cerrdefs.IsNotFound(err) || cerrdefs.IsUnauthorized(err) || cerrdefs.IsPermissionDenied(err) ||
		slices.ContainsFunc(refusals, func(text string) bool { return strings.Contains(err.Error(), text) })
}

// pullProgress is how far each layer of an image has come.
type pullProgress map[string]layerProgress

type layerProgress struct {
	received, size int64
	done           bool
}

func (p pullProgress) note(m message) {
	layer := p[m.ID]
	switch m.Status {
	case "Pulling fs layer", "Waiting":
	case "Downloading":
		layer.received, layer.size = m.Bytes.Current, m.Bytes.Total
	case "Download complete":
		layer.received = layer.size
	case "Pull complete", "Already exists":
		layer.received, layer.done = layer.size, true
	default:
		return
	}
	p[m.ID] = layer
}

func (p pullProgress) String() string {
	var done, received, size int64
	for _, layer := range p {
		received, size = received+layer.received, size+layer.size
		if layer.done {
			done++
		}
	}
	return fmt.Sprintf("Downloading image: %d of %d layers done, %s of %s so far",
		done, len(p), units.BytesSize(float64(received)), units.BytesSize(float64(size)))
}
