package jobspec_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"caravan/jobspec"
)

func runaways() map[string]parts {
	local := func(expression string) parts { return parts{top: "locals {|a = " + expression + "|}"} }
	doubling := func(first, step string) parts {
		top := "locals {|a0 = " + first
		for i := range 60 {
			top += fmt.Sprintf("|a%d = %s", i+1, strings.ReplaceAll(step, "@", fmt.Sprintf("local.a%d", i)))
		}
		return parts{top: top + "|}"}
	}
	repeat := strings.Repeat
	const wide = `format("%50000s", "")`
	return map[string]parts{
		"nested for":        local(`[for a in range(999) : [for b in range(999) : [for c in range(999) : 1]]]`),
		"hidden by try":     local(`try([for a in range(999) : [for b in range(999) : b]], 1)`),
		"errors in a loop":  local(`[for a in range(999) : [for b in range(999) : a.b]]`),
		"template loop":     local(`"%{for a in range(999)}%{for b in range(999)}x%{endfor}%{endfor}"`),
		"doubling string":   doubling(`"x"`, `"${@}${@}"`),
		"doubling tuple":    doubling(`1`, `[@, @]`),
		"squaring number":   doubling(`9`, `@ * @`),
		"setproduct":        local(`setproduct(range(999), range(999), range(999))`),
		"format width":      local(`format("%999999999s", "")`),
		"formatlist":        local(`formatlist("%999999s", range(999))`),
		"indent":            local(`indent(1e12, "a\nb")`),
		"join":              local(`join(` + wide + `, split("", format("%9000s", "")))`),
		"replace":           local(`replace(` + wide + `, " ", ` + wide + `)`),
		"regex_replace":     local(`regex_replace(` + wide + `, "", ` + wide + `)`),
		"split":             local(`split("", format("%9000000s", ""))`),
		"bcrypt":            local(`bcrypt("a", 31)`),
		"deep jsondecode":   local(`jsondecode("` + repeat("[", 9000) + repeat("]", 9000) + `")`),
		"deep yamldecode":   local(`yamldecode("` + repeat("- ", 50000) + `")`),
		"huge number":       local(`"x${1e999999999}"`),
		"tiny number":       local(`"x${1e-9999999}"`),
		"huge number, text": local(`"1e999999999" % 7`),
		"long heredoc":      local("<<E|" + repeat("|", 50000) + "E"),
		"sets of sets":      local(`convert([for a in range(999) : range(a, a + 30)], set(set(string)))`),
		"union of lists":    local(`setunion([for a in range(999) : range(a, a + 30)])`),
		"rescanning regexp": local(`regex_replace(format("%9000s", ""), "( *x)? ", "")`),
		"repeated text":     {task: `dynamic "service" {|for_each = range(999)|content {|meta {|` + repeat("#", 99999) + `|}|}|}`},
		"dynamic blocks": {group: `dynamic "task" {|for_each = range(999)|labels = ["t"]|content {|` +
			`dynamic "service" {|for_each = range(999)|content {}|}|}|}`},
	}
}

// Bytes allocated stand in for both time and memory, and unlike time are the same on any machine.
func TestTheSandboxRefusesRunawayFiles(t *testing.T) {
	for name, runaway := range runaways() {
		t.Run(name, func(t *testing.T) {
			megabytes := allocated(func() {
				_, err := jobspec.Parse("job.hcl", runaway.source(), jobspec.Options{Sandbox: true})
				mentions(t, err, "too much work")
			})
			if megabytes > 256 {
				t.Errorf("allocated %d MB", megabytes)
			}
		})
	}
}

func TestNestingAndSizeAreLimited(t *testing.T) {
	for _, level := range []string{"[", "(", "{a=", "!", "-", "1+", "a?b:", `"${`, "a[b]", "f("} {
		_, err := jobspec.Parse("job.hcl", parts{job: "name = " + strings.Repeat(level, 1000)}.source(), jobspec.Options{})
		mentions(t, err, "nested more than 256 levels")
	}
	for source, want := range map[string]string{
		strings.Repeat("a {\n", 1000):                                               "nested more than 256 levels",
		`a = "` + strings.Repeat("%{if true}", 1000):                                "nested more than 256 levels",
		`{"Meta": ` + strings.Repeat("[", 1000):                                     "nested more than 256 levels",
		strings.Repeat("a", 257) + " {}":                                            "longer than 256 bytes",
		string(parts{group: `task "` + strings.Repeat("a", 257) + `" {}`}.source()): "at most 256 bytes",
		strings.Repeat(" ", jobspec.MaxFileSize+1):                                  "larger than 4096 KiB",
		`locals { a = range(1e9) }` + "\n" + `job "j" {}`:                           "more than 1024 values",
	} {
		_, err := jobspec.Parse("job.hcl", []byte(source), jobspec.Options{})
		mentions(t, err, want)
	}
}

func TestLargeHonestFilesFitTheSandbox(t *testing.T) {
	source := parts{
		group: `dynamic "service" {|for_each = range(500)|content { name = "s${service.key}" }|}`,
		task:  "template {|data = <<E|" + strings.Repeat("%{if true}a line of a long file, ${HOME}%{endif}|", 3000) + "E|}",
	}.source()
	equal(t, len(parse(t, source, jobspec.Options{Sandbox: true}).Job.TaskGroups[0].Services), 500)
}

// FuzzParse holds that nothing crashes, and that a job that compiles also survives being read back.
func FuzzParse(f *testing.F) {
	f.Add(shopSource(f))
	f.Add([]byte(toJSON(f, shop(f))))
	f.Add(parts{job: `type = "batch"|periodic { crons = ["*/5 1-3 L * 2#1"] }|parameterized {}`}.source())
	f.Add(parts{
		top:  `variable "v" {|type = list(string)|default = ["a"]|validation {|condition = true|error_message = ""|}|}|locals { a = var.v }`,
		task: `dynamic "service" {|for_each = local.a|content { tags = [for s in split("", service.value) : format("%s", s)] }|}`,
	}.source())
	f.Fuzz(func(t *testing.T, source []byte) {
		file, err := jobspec.Parse("job.hcl", source, jobspec.Options{Sandbox: true})
		if err != nil {
			return
		}
		if job, _, err := file.Compile(drivers()); err == nil {
			again := compile(t, readBack(t, job))
			equal(t, jobspec.Diff(readBack(t, job), readBack(t, again)).Type, "None")
		}
	})
}

// allocated returns how many MB a function allocates.
func allocated(do func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) >> 20
}

// Each of these jobs is a few MB at most as sent, and would be gigabytes with its defaults.
func TestAJobThatWouldSwellIsRefusedFirst(t *testing.T) {
	many := func(element string, n int) string { return "[" + strings.Repeat(element+",", n-1) + element + "]" }
	inGroup := func(fields string) string { return `"TaskGroups":[{"Name":"g",` + fields + `}]` }
	inTask := func(fields string) string { return inGroup(`"Tasks":[{"Name":"t",` + fields + `}]`) }
	long := `"` + strings.Repeat("x", 400_000) + `"`
	var volumes, groups strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&groups, `,{"Name":"g%d","Tasks":[{"Name":"t","Driver":"docker"}]}`, i)
	}
	for i := range 200_000 {
		fmt.Fprintf(&volumes, `"%x":{},`, i)
	}
	const tooMany, tooLarge, tooLong = "more than 100000 objects", "larger than 4096 KiB", "longer than 200 bytes"
	for name, swelling := range map[string]struct{ fields, want string }{
		"groups":               {`"TaskGroups":` + many("{}", 1_300_000), tooMany},
		"templates":            {inTask(`"Templates":` + many("{}", 1_300_000)), tooMany},
		"checks of no type":    {inTask(`"Services":[{"Checks":` + many("0", 2_000_000) + `}]`), tooMany},
		"volumes":              {inGroup(`"Volumes":{` + volumes.String() + `"v":{}}`), tooMany},
		"fewer groups":         {`"TaskGroups":` + many("{}", 99_000), tooLarge},
		"fewer tasks":          {inGroup(`"Tasks":` + many("{}", 99_000)), tooLarge},
		"fewer services":       {inTask(`"Services":` + many("{}", 99_000)), tooLarge},
		"an inherited setting": {`"Update":{"HealthCheck":` + long + `},"TaskGroups":` + many("{}", 10_000), tooLarge},
		"an inherited rule":    {`"Constraints":[{"LTarget":` + long + `,"RTarget":"x"}],"TaskGroups":[` + groups.String()[1:] + `]`, tooLarge},
		"inherited meta":       {`"Meta":{"k":` + long + `},"TaskGroups":[` + groups.String()[1:] + `]`, "once for each task"},
		"default names":        {`"Name":` + long + `,` + inTask(`"Services":`+many("{}", 10_000)), tooLong},
		"names of checks":      {inTask(`"Services":[{"Name":` + long + `,"Checks":` + many("{}", 10_000) + `}]`), tooLong},
		"names that grow": {
			`"Name":"` + strings.Repeat("x", 200) + `",` + inTask(`"Services":`+many(`{"Name":"`+strings.Repeat("${JOB}", 33)+`"}`, 10_000)), tooLong,
		},
	} {
		t.Run(name, func(t *testing.T) {
			source := []byte(`{"ID":"j",` + swelling.fields + `}`)
			megabytes := allocated(func() {
				job, err := jobspec.DecodeJSON(source)
				if err == nil {
					_, _, err = jobspec.Compile(job, drivers())
				}
				mentions(t, err, swelling.want)
			})
			if megabytes > 100 {
				t.Errorf("allocated %d MB", megabytes)
			}
		})
	}
}

// What the sandbox returns is given its defaults and sent back, without being compiled.
func TestTheSandboxRefusesAJobThatWouldSwell(t *testing.T) {
	copies := func(block string, n int) string {
		return fmt.Sprintf(`dynamic %q {|for_each = range(%d)|labels = ["x"]|content {}|}|`, block, n)
	}
	long := strings.Repeat("x", 100_000)
	for want, source := range map[string][]byte{
		"larger than 4096 KiB":     parts{job: `update { health_check = "` + long + `" }|` + copies("group", 999)}.source(),
		"at most 64 secret blocks": parts{job: copies("secret", 999) + copies("task", 999)}.source(),
		"holds a null":             []byte(`{"TaskGroups":[null]}`),
	} {
		_, err := jobspec.Parse("job.hcl", source, jobspec.Options{Sandbox: true})
		mentions(t, err, want)
	}
}

func TestAJobsTotalCountIsLimited(t *testing.T) {
	wide := parts{group: "count = 50000", job: `group "other" {|count = 50000|task "t" { driver = "docker" }|}`}
	wide.compile(t)
	wide.group += "|update { canary = 1 }"
	_, _, err := parse(t, wide.source(), jobspec.Options{}).Compile(drivers())
	mentions(t, err, "add up to 100001, and the limit is 100000")
}
