package nomad_test

// difference is one thing that Caravan does otherwise on purpose. Its texts are the cells of a row in the docs.
type difference struct {
	nomad, caravan, reason string
	// cases has the names, as compare is given them, of all cases that show it.
	cases []string
}

// knownDifferences is the list that docs/from-nomad.md shows.
func knownDifferences() []difference {
	return []difference{
		{
			nomad:   "Without ACLs, the API is open on TCP.",
			caravan: "TCP always needs a [token](access.md). The local socket needs none.",
			reason:  "Whoever can submit a job is root on every node.",
			cases:   []string{"api: TCP without a token"},
		},
		{
			nomad:   "Commands take `-policy-override`, `-quota`, `-global`, `-eval-priority`, `-connect`, `-consul-namespace` and `-vault-namespace`.",
			caravan: "They are refused.",
			reason:  "There are no policies, quotas or regions, no queue of evaluations, and no Connect or Enterprise namespaces.",
			cases: []string{
				"flag: job plan -policy-override", "flag: job run -policy-override", "flag: namespace apply -quota",
				"flag: job stop -global", "flag: job run -eval-priority", "flag: job stop -eval-priority",
				"flag: job init -connect", "flag: job run -consul-namespace", "flag: job validate -vault-namespace",
				"flag: job plan -vault-namespace", "flag: job run -vault-namespace",
			},
		},
		{
			nomad:   "`-ui` opens a browser, and `job init -template` and `-list-templates` read the web UI's job templates.",
			caravan: "They are refused. `agent ui` prints a link.",
			reason:  "The [dashboard](dashboard.md) is Caravan's own: it needs a sign-in, and has no job editor.",
			cases:   []string{"flag: -ui", "flag: job init -template", "flag: job init -list-templates"},
		},
		{
			nomad:   "Every command takes `-namespace`.",
			caravan: "Those that know no namespaces, such as `node drain`, refuse it.",
			reason:  "Whoever gives it believes that it confines the command.",
			cases:   []string{"flag: -namespace"},
		},
	}
}
