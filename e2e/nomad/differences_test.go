package nomad_test

import "slices"

// difference is one thing that Caravan does otherwise on purpose. Its texts are the cells of a row in the docs.
type difference struct {
	nomad, caravan, reason string
	// cases has the names, as compare is given them, of all cases that show it.
	cases []string
}

// knownDifferences is the list that docs/guides/from-nomad.md shows.
func knownDifferences() []difference {
	return []difference{
		{
			nomad:   "Without ACLs, the API is open on TCP.",
			caravan: "TCP always needs a [token](../access.md). The local socket needs none.",
			reason:  "Whoever can submit a job is root on every node.",
			cases:   []string{"api: TCP without a token"},
		},
		{
			nomad:   "Many refusals are a 500, and a missing alloc file is a 200. An unknown event topic is accepted.",
			caravan: "A refusal is a 400, 404 or 409, [by its cause](../api.md#conventions).",
			reason:  "A client can tell its own mistake from a fault, and a typo is not met with silence.",
			cases: append(prefixed("status: ",
				"PUT /v1/jobs, running", "PUT /v1/job/web/evaluate, before", "PUT /v1/job/web/revert, before", "GET /v1/job/web/actions, before",
				"PUT /v1/job/web/periodic/force, before", "PUT /v1/job/web/dispatch, running", "PUT /v1/job/each/dispatch, without its meta",
				"PUT /v1/deployment/promote/DEPLOYMENT, before", "PUT /v1/deployment/promote/DEPLOYMENT, running",
				"PUT /v1/client/allocation/ALLOC/restart, stopped", "GET /v1/client/fs/cat/ALLOC?path=nothing, running",
				"DELETE /v1/namespace/NAMESPACE, running", "DELETE /v1/namespace/NAMESPACE, in a deleted namespace",
			), "event topic: Weather"),
		},
		{
			nomad:   "A request for an unknown region fails.",
			caravan: "The cluster answers to any region's name, and a job that names one draws a warning.",
			reason:  "Nomad's CLI sends a job's own region with each request.",
			cases:   []string{"status: GET /v1/job/web?region=eu, running"},
		},
		{
			nomad:   "The `Type` of an alloc's, deployment's or evaluation's event names the write that caused it, such as `PlanResult`.",
			caravan: "Each of these topics has [one type](../api.md#events).",
			reason:  "An event shows its object as it is now, and may stand for several writes.",
			cases:   prefixed("event types: ", "Allocation", "Deployment", "Evaluation"),
		},
		{
			nomad:   "A task event does not say whether a retry could help.",
			caravan: "An error that none would help has the detail `unrecoverable`.",
			reason:  "`agent job run` ends at once on it.",
			cases:   []string{"task event: Driver Failure"},
		},
		{
			nomad:   "Commands take `-policy-override`, `-quota`, `-global`, `-eval-priority`, `-connect`, `-secret`, `-consul-namespace` and `-vault-namespace`.",
			caravan: "They are refused.",
			reason:  "There are no policies, quotas or regions, no queue of evaluations, and no Connect, CSI or Enterprise namespaces.",
			cases: []string{
				"flag: job plan -policy-override", "flag: job run -policy-override", "flag: namespace apply -quota",
				"flag: job stop -global", "flag: job run -eval-priority", "flag: job stop -eval-priority",
				"flag: job init -connect", "flag: job run -consul-namespace", "flag: job validate -vault-namespace",
				"flag: job plan -vault-namespace", "flag: job run -vault-namespace",
				"flag: volume create -policy-override", "flag: volume delete -secret",
			},
		},
		{
			nomad:   "`-ui` opens a browser, and `job init -template` and `-list-templates` read the web UI's job templates.",
			caravan: "They are refused. `agent ui` prints a link.",
			reason:  "The [dashboard](../dashboard.md) is Caravan's own: it needs a sign-in, and has no job editor.",
			cases:   []string{"flag: -ui", "flag: job init -template", "flag: job init -list-templates"},
		},
		{
			nomad:   "Every command takes `-namespace`.",
			caravan: "Those that know no namespaces, such as `node drain`, refuse it.",
			reason:  "Whoever gives it believes that it confines the command.",
			cases:   []string{"flag: -namespace"},
		},
		{
			nomad:   "Without ACLs, a template may read any variable.",
			caravan: "It reads [its own, those under `consul/` and those shared with its job](../templates.md#which-variables-a-task-may-read).",
			reason:  "That is Nomad's rule with ACLs, which are always on here.",
			cases:   templateCases("differ-access"),
		},
		{
			nomad:   "A variable's item is a struct. `split` refuses it, `sprig_int` reads it as 0, and `toYAML` shows its fields.",
			caravan: "Functions get its text. `.Value` and `.Key` work too.",
			reason:  "Nobody means the struct.",
			cases:   templateCases("differ-plain-items"),
		},
		{
			nomad:   "`in` does not find `1` in parsed JSON, and an unsigned 1 less 2 is 18446744073709551615.",
			caravan: "Values are compared as values, and the result is -1.",
			reason:  "Those results are wrong, and nothing says so.",
			cases:   templateCases("differ-by-value"),
		},
		{
			nomad:   "Some calls fail, such as `executeTemplate`, `sprig_now`, `sprig_uuidv4`, and `toJSON` of parsed YAML.",
			caravan: "They work.",
			reason:  "What they mean is clear, and a restart of the agent does not render them again.",
			cases:   templateCases("differ-works-only-here"),
		},
		{
			nomad:   "Templates can name the functions of Connect and Consul's peers, `plugin`, `writeToFile`, `spew_dump` and `spew_printf`.",
			caravan: "They are refused at submit.",
			reason:  "There is no such server, and a template may not act as the agent or write to its log.",
			cases:   templateCases("differ-refused"),
		},
		{
			nomad:   "`tree \"app\"` also lists `apple/kind`, and `a//b` is the key `a/b`.",
			caravan: "A prefix is a whole folder, and a key is as written.",
			reason:  "Keys are the items of variables, whose paths are exact.",
			cases:   templateCases("differ-key-folders"),
		},
		{
			nomad:   "`toTOML` writes a million as `1000000.0`.",
			caravan: "It writes `1e+06`.",
			reason:  "It is the same number, from a newer version of the library.",
			cases:   templateCases("differ-toml-floats"),
		},
		{
			nomad:   "A task has `NOMAD_PARENT_CGROUP`, a blank `NOMAD_CPU_CORES`, and its agent's own `NOMAD_*`.",
			caravan: "It has `CARAVAN_TASK_RUN`, [every variable](../tasks.md#environment) for every port, and with `user`, its `USER` and `LOGNAME`.",
			reason:  "Each has its own means to track processes. A shell cannot read a name with a dash, and the agent's token is not for tasks.",
			cases: slices.Concat(
				prefixed("environment: ", "NOMAD_PARENT_CGROUP", "NOMAD_CPU_CORES", "NOMAD_ADDR", "CARAVAN_TASK_RUN"),
				prefixed("environment of ports: ", "more variables for ports"),
				prefixed("environment of task-ports: ", "more variables for ports"),
				prefixed("environment of user: ", "USER", "LOGNAME", "WHO"),
			),
		},
		{
			nomad:   "`${NAME}` stays in the names of `env` and `meta`, and is resolved by chance among their values. In `config`, an unknown one fails the task.",
			caravan: "It is resolved in all of them. An unknown one stays, for a shell.",
			reason:  "One rule holds everywhere.",
			cases: slices.Concat(
				prefixed("environment: ", "a reference in config that names nothing"),
				prefixed("environment of names: ", "ON_${meta.rack}", "ON_r1"),
				prefixed("environment of meta: ", "NOMAD_META_ON_R1", "NOMAD_META_ON___META.RACK_"),
				prefixed("environment of ports: ", "CLEAN"),
			),
		},
		{
			nomad:   "A group's or task's `meta` beats what a dispatch supplied.",
			caravan: "The dispatch wins.",
			reason:  "Otherwise its value is accepted and then ignored.",
			cases:   prefixed("environment of dispatch: ", "NOMAD_META_given_group", "NOMAD_META_GIVEN_GROUP", "NOMAD_META_given_task", "NOMAD_META_GIVEN_TASK"),
		},
	}
}
