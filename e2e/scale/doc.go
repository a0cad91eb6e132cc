// Package scale measures the real binary at the sizes that Caravan is made for. It holds only benchmarks, each of
// which does its work once and reports its own figures:
//
//	go test ./e2e/scale -run '^$' -bench . -benchtime 1x -timeout 30m
//
// With -size 0.1 they do a tenth of the work, which shows whether a cost grows faster than that. Run them as root,
// or tasks get no cgroups.
package scale
