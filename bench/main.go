// Command bench measures Caravan, and Nomad beside it if that is on the PATH, on the same work. Every node runs on a
// host of its own, made of namespaces, on a network with no way out. It needs root.
//
//	sudo go run ./bench [-size 1.5] [-chart FILE.svg] [WORKLOAD...]
//
// With no workload it runs them all; -help lists them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"

	"caravan/internal/lab"
)

func main() {
	size := flag.Float64("size", 1, "multiplies the number of tasks and samples")
	chart := flag.String("chart", "", "also draw the comparison into this SVG file")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage: bench [options] [WORKLOAD...]\nWorkloads: %s\n", strings.Join(workloadNames(), " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Args(), *size, *chart)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// row is one figure of both products. Lower is better. Nomad's is zero if it was not run.
type row struct {
	section, name  string
	headline       bool
	caravan, nomad float64
}

func run(ctx context.Context, names []string, size float64, chart string) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "caravan-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	products, err := findProducts(ctx, dir, chosen)
	if err != nil {
		return err
	}
	var rows []row
	for _, w := range chosen {
		first := len(rows)
		for i, p := range products {
			fmt.Fprintf(os.Stderr, "%s: %s\n", w.name, p.name)
			t := &trial{product: p, driver: w.driver, dir: dir, size: size}
			if err := w.run(t, ctx); err != nil {
				return fmt.Errorf("%s on %s: %w", w.name, p.name, err)
			}
			for j, f := range t.figures {
				if i == 0 {
					rows = append(rows, row{section: w.section, name: f.name, headline: f.headline, caravan: f.value})
				} else {
					rows[first+j].nomad = f.value
				}
			}
		}
	}
	if err := printTable(rows); err != nil || chart == "" {
		return err
	}
	if len(products) == 1 {
		return errors.New("there is nothing to chart without nomad on the PATH")
	}
	return os.WriteFile(chart, drawChart(slices.DeleteFunc(rows, func(r row) bool { return !r.headline })), 0o644)
}

func workloadNames() (names []string) {
	for _, w := range workloads() {
		names = append(names, w.name)
	}
	return names
}

func choose(names []string) ([]workload, error) {
	all, known := workloads(), workloadNames()
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no workload %q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(all, func(w workload) bool { return len(names) > 0 && !slices.Contains(names, w.name) }), nil
}

// findProducts builds Caravan as a release is built, and looks for Nomad.
func findProducts(ctx context.Context, dir string, chosen []workload) ([]*product, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("it needs root, to make its hosts")
	}
	programs := lab.Programs()
	for _, w := range chosen {
		programs = append(programs, w.programs...)
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return nil, err
		}
	}
	binary := filepath.Join(dir, "agent")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary, "caravan/cmd/agent")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return nil, fmt.Errorf("building the agent: %w", err)
	}
	products := []*product{caravan(binary)}
	if path, err := exec.LookPath("nomad"); err == nil {
		products = append(products, nomad(path))
	}
	return products, nil
}

func printTable(rows []row) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%-50s\tCaravan\tNomad\ttimes better\t\n", "figure (lower is better)")
	for i, r := range rows {
		if i == 0 || r.section != rows[i-1].section {
			fmt.Fprintf(table, "%-50s\t\t\t\t\n", r.section)
		}
		if r.nomad == 0 {
			fmt.Fprintf(table, "  %-48s\t%.2f\t-\t-\t\n", r.name, r.caravan)
		} else {
			fmt.Fprintf(table, "  %-48s\t%.2f\t%.2f\t%.1f\t\n", r.name, r.caravan, r.nomad, r.nomad/r.caravan)
		}
	}
	return table.Flush()
}
