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
	}
}
