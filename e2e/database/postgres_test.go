package database_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"caravan/api/wire"
	"caravan/e2e/database"
	"caravan/e2e/harness"
	"caravan/internal/lab"
	"caravan/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

const password = `a "pass" word`

// TestPostgresKeepsEveryRow runs the example on three machines, under a client that never stops writing.
func TestPostgresKeepsEveryRow(t *testing.T) {
	rig.Slow(t)
	postgres, c := database.PostgresFolder(t), harness.Hosts(t, 3)
	// The client has a host of its own, which no partition cuts off. It would write to both of two databases.
	w := &writer{host: c.LAN.Add(), psql: postgres + "/bin/psql", nodes: c.Nodes}
	harness.Must(t, w.host.Boot())
	witness, initdbs := countCalls(t, w.host)
	machines := database.Start(t, c, fmt.Sprintf("nc %s %d < /dev/null", witness.IP, witness.Port))
	n := c.Nodes[0]

	example := filepath.Join(harness.Root(t), "examples", "postgres")
	n.Run("volume", "create", example+".volume.hcl")
	n.Run("var", "put", "nomad/jobs/postgres", "password="+password)
	n.Run("job", "run", example+".nomad.hcl")
	harness.Until(t, "the table", func() error {
		_, err := w.query(t.Context(), "create table if not exists numbers (n int primary key)")
		return err
	})
	stopWriting := w.start(t)
	// settle returns the machine that runs the database once that takes rows again, and the two others.
	settle := func(after string) (home *database.Machine, others []*database.Machine) {
		t.Helper()
		w.awaitRows(t, after)
		at := slices.IndexFunc(machines, func(m *database.Machine) bool { return m.Databases() > 0 })
		return machines[at], slices.Delete(slices.Clone(machines), at, at+1)
	}
	first, _ := settle("the first start")

	source, err := os.ReadFile(example + ".nomad.hcl")
	harness.Must(t, err)
	n.RunJob(strings.Replace(string(source), "memory = 512", "memory = 500", 1))
	n.AwaitAllocs("postgres", "complete", 1)
	home, _ := settle("a deploy")
	harness.Must(t, harness.Equal(home.Name, first.Name))

	n.Run("node", "drain", "-enable", first.Name)
	first.PowerOff() // as people do, the moment that a drain is done
	w.awaitRows(t, "a drain")
	first.PowerOn()
	n.Run("node", "eligibility", "-enable", first.Name)
	c.AwaitWhole()
	home, others := settle("the drained node's return")
	if home == first {
		t.Fatalf("the database is still on %s", first.Name)
	}

	home.PowerOff()
	expectNoDatabase(t, others, 20*time.Second) // which is longer than work without data waits
	harness.Must(t, harness.Contains(others[0].Run("job", "why", "postgres"), home.Name, "-without-data"))
	home.PowerOn()
	c.AwaitWhole()
	settle("a power cut")

	c.Partition([]*harness.Node{home.Node}, []*harness.Node{others[0].Node, others[1].Node})
	expectNoDatabase(t, others, 40*time.Second)
	w.awaitRows(t, "40 s of an outage")
	c.Partition()
	c.AwaitWhole()
	settle("an outage")

	// The collector also gets its chance at the data of a job that is stopped.
	n.Run("job", "stop", "postgres")
	for _, m := range machines {
		m.Run("gc")
	}
	n.Run("system", "gc")
	n.Run("job", "start", "postgres")
	last, _ := settle("a collection")
	harness.Must(t, harness.Equal(last.Name, home.Name))

	acknowledged := stopWriting()
	table, err := w.query(t.Context(), "select n from numbers")
	harness.Must(t, err)
	stored := strings.Fields(table)
	for _, row := range acknowledged {
		if !slices.Contains(stored, strconv.Itoa(row)) {
			t.Errorf("row %d was acknowledged, and is lost", row)
		}
	}
	t.Logf("%d rows were acknowledged, and %d are stored", len(acknowledged), len(stored))
	if runs := initdbs.Load(); runs != 1 {
		t.Errorf("initdb ran %d times", runs)
	}
	harness.Until(t, "the copy on the drained node to be deleted", func() error {
		copies, err := harness.JSON[[]wire.Data](n, "volume", "status")
		harness.Must(t, err)
		return harness.Equal(len(copies), 1)
	})
}

// expectNoDatabase watches some machines for as long as a fault is to last.
func expectNoDatabase(t *testing.T, machines []*database.Machine, span time.Duration) {
	t.Helper()
	for end, ticks := time.Now().Add(span), time.Tick(250*time.Millisecond); time.Now().Before(end); <-ticks {
		for _, m := range machines {
			if m.Databases() > 0 {
				t.Fatalf("a database was started on %s, which does not have the data", m.Name)
			}
		}
	}
}

// countCalls counts the connections to a port of a host.
func countCalls(t *testing.T, host *lab.Host) (*net.TCPAddr, *atomic.Int32) {
	t.Helper()
	var listener *net.TCPListener
	harness.Must(t, host.Do(func() (err error) {
		listener, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: host.Addr.AsSlice()})
		return err
	}))
	t.Cleanup(func() { listener.Close() })
	calls := new(atomic.Int32)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			calls.Add(1)
			conn.Close()
		}
	}()
	return listener.Addr().(*net.TCPAddr), calls
}

// writer inserts numbered rows into whichever database answers.
type writer struct {
	host  *lab.Host
	psql  string
	nodes []*harness.Node

	// tries turns the order in which the nodes are asked, so that a second database would get rows too.
	tries atomic.Int32
	rows  atomic.Int32
}

func (w *writer) query(ctx context.Context, sql string) (string, error) {
	var hosts []string
	for i, turn := 0, int(w.tries.Add(1)); i < len(w.nodes); i++ {
		hosts = append(hosts, w.nodes[(i+turn)%len(w.nodes)].Addr.String())
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var output bytes.Buffer
	psql := exec.CommandContext(ctx, w.psql, "--no-psqlrc", "--no-align", "--tuples-only", "--command", sql)
	psql.Env = []string{"PGHOST=" + strings.Join(hosts, ","), "PGUSER=postgres", "PGPASSWORD=" + password, "PGCONNECT_TIMEOUT=2"}
	psql.Stdout, psql.Stderr = &output, &output
	err := w.host.Start(psql)
	if err == nil {
		err = psql.Wait()
	}
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &output)
	}
	return output.String(), nil
}

// start begins to insert. The function that it returns ends that, and lists the rows that were acknowledged.
func (w *writer) start(t *testing.T) (stop func() []int) {
	ctx, cancel := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	var acknowledged []int
	writing.Go(func() {
		for row, pace := 1, time.Tick(50*time.Millisecond); ctx.Err() == nil; row++ {
			if _, err := w.query(ctx, fmt.Sprintf("insert into numbers values (%d)", row)); err == nil {
				acknowledged = append(acknowledged, row)
				w.rows.Add(1)
			}
			<-pace
		}
	})
	t.Cleanup(writing.Wait)
	return func() []int {
		cancel()
		writing.Wait()
		return acknowledged
	}
}

// awaitRows waits until some more rows have been acknowledged.
func (w *writer) awaitRows(t *testing.T, after string) {
	t.Helper()
	wanted := w.rows.Load() + 10
	harness.Until(t, "rows after "+after, func() error { return harness.Equal(min(w.rows.Load(), wanted), wanted) })
}
