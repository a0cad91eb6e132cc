package workloads_test

import (
	"archive/tar"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/pkg/jsonmessage"

	"caravan/e2e/harness"
	"caravan/internal/rig"
)

// importProgram gives the engine an image of one program that needs no libraries, with the loader that it names.
func (s *site) importProgram(name, path string) {
	program, err := elf.Open(path)
	s.must(err)
	defer program.Close()
	files := []string{path}
	if section := program.Section(".interp"); section != nil {
		loader, err := section.Data()
		s.must(err)
		files = append(files, strings.TrimRight(string(loader), "\x00"))
	}
	layer, writer := io.Pipe()
	go func() {
		var err error
		archive := tar.NewWriter(writer)
		for _, file := range files {
			err = errors.Join(err, addProgram(archive, file))
		}
		writer.CloseWithError(errors.Join(err, archive.Close()))
	}()
	answer, err := s.engine.Client.ImageImport(s.tb.Context(), image.ImportSource{Source: layer, SourceName: "-"}, name,
		image.ImportOptions{Changes: []string{fmt.Sprintf("ENTRYPOINT [%q]", path)}})
	s.must(err)
	defer answer.Close()
	s.must(jsonmessage.DisplayJSONMessagesStream(answer, io.Discard, 0, false, nil))
}

func addProgram(archive *tar.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	headerErr := archive.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: info.Size()})
	_, err = io.Copy(archive, file)
	return errors.Join(headerErr, err)
}

// backend returns two containers that answer /word, and serve on for a while after they have left the catalog.
func backend(word string) string {
	return job{
		name: "backend",
		group: `count = 2
			shutdown_delay = "3s"
			update { min_healthy_time = "2s" }
			migrate { min_healthy_time = "2s" }` + "\n" + block("network", `port "http" { to = 80 }`) +
			service("backend", `provider = "nomad"`, check("http", `path = "/word"`),
				"tags = [\"traefik.enable=true\", \"traefik.http.routers.backend.rule=PathPrefix(`/word`)\"]"),
		tasks: []task{{image: busybox, script: "echo " + word + " > /tmp/word; httpd -p 80 -h /tmp; " + idle, config: `ports = ["http"]`}},
	}.String()
}

// keepFetching asks for a page at a steady pace. Its result stops that, and counts the answers and errors.
func (s *site) keepFetching(url string) (stop func() map[string]int) {
	ctx, cancel := context.WithCancel(s.tb.Context())
	answers := make(chan map[string]int, 1)
	go func() {
		counts := map[string]int{}
		for pace := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-pace {
			page, err := s.fetch(url)
			if err != nil {
				page = err.Error()
			}
			counts[strings.TrimSpace(page)]++
		}
		answers <- counts
	}()
	return func() map[string]int {
		cancel()
		return <-answers
	}
}

func TestTraefikExampleLosesNoRequest(t *testing.T) {
	for mode, watch := range map[string]bool{"polling": false, "watching": true} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			program := rig.NeedProgram(t, "traefik")
			s := dockerSite(t, 2, "").start()
			s.importProgram("traefik:v3.7", program)
			s.importNginx()
			s.Run("job", "run", "-detach", example(t, "container"))
			s.RunJob(backend("old"), "-detach")
			s.Run("job", "run", "-var", fmt.Sprint("watch=", watch), example(t, "traefik"))
			for _, n := range s.cluster.Nodes {
				s.awaitPage(n.Addr.String()+":8080", "Hello from a container")
			}
			s.RunJob(backend("old"))
			url := s.Addr.String() + ":8080/word"
			s.awaitPage(url, "old")

			stop := s.keepFetching(url)
			s.RunJob(backend("new"))
			drained := s.cluster.Nodes[1]
			s.must(harness.Equal(len(s.AwaitAllocs("backend", "running", 2).On(drained)), 1))
			s.Run("node", "drain", "-enable", "-yes", drained.Name)
			s.must(harness.Equal(len(s.AwaitAllocs("backend", "running", 2).On(drained)), 0))
			if counts := stop(); len(counts) != 2 || counts["old"] == 0 || counts["new"] == 0 {
				t.Errorf("the answers were %v", counts)
			}
		})
	}
}
