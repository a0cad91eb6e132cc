package api

import (
	"log/slog"
	"net/http"

	"golang.org/x/sync/semaphore"

	"caravan/api/internal/access"
	"caravan/api/internal/call"
	"caravan/api/internal/usage"
	"caravan/api/wire"
)

const actionPath = "/v1/job/{id}/action"

// routes is every endpoint, with the verb that its caller must be allowed and the scope that says in which namespace.
// PUT stands for POST too. A handler asks for more only where that depends on what it finds: the right to raw_exec,
// or a task's right to one variable.
func routes(b *backend, tcp *tcpListener, dashboard *dashboard, log *slog.Logger) []endpoint {
	const get, put, del = http.MethodGet, http.MethodPut, http.MethodDelete
	var (
		withJob     = inBody(maxJobBody)
		onNode      = relay{b, log}.onNode
		onAllocNode = relay{b, log}.onAllocNode
		meter       = taskMeter{b, new(usage.Meter)}

		agent       = agentHandlers{b}
		alerts      = alertHandlers{b}
		allocs      = allocHandlers{b}
		browse      = browseHandlers{b}
		changes     = jobChangeHandlers{b}
		data        = dataHandlers{relay{b, log}}
		deployments = deploymentHandlers{b}
		evals       = evalHandlers{b}
		events      = eventHandlers{b}
		files       = fileHandlers{b}
		gc          = gcHandlers{b}
		jobs        = jobHandlers{b}
		namespaces  = namespaceHandlers{b}
		nodes       = nodeHandlers{b}
		operator    = operatorHandlers{b}
		pools       = poolHandlers{b}
		problems    = problemHandlers{b}
		scaling     = scalingHandlers{b}
		search      = searchHandlers{b}
		services    = serviceHandlers{b}
		shares      = shareHandlers{b}
		snapshots   = snapshotHandlers{b}
		status      = statusHandlers{b, meter}
		submit      = submitHandlers{b, semaphore.NewWeighted(maxParsing)}
		tasks       = taskHandlers{b, meter}
		tokens      = tokenHandlers{b, tcp}
		variables   = variableHandlers{b}
		volumes     = volumeHandlers{b}
	)
	return []endpoint{
		{get, "/v1/jobs", access.ReadJobs, listed, jobs.listJobs},
		{put, "/v1/jobs", access.ChangeJobs, withJob, submit.register},
		{put, "/v1/jobs/parse", access.ReadJobs, everywhere, submit.parseJob},
		{put, "/v1/validate/job", access.ReadJobs, withJob, submit.validateJob},
		{get, "/v1/job/{id}", access.ReadJobs, named, jobs.readJob},
		{put, "/v1/job/{id}", access.ChangeJobs, withJob, submit.register},
		{del, "/v1/job/{id}", access.ChangeJobs, named, changes.stopJob},
		{put, "/v1/job/{id}/plan", access.ChangeJobs, withJob, submit.plan},
		{get, "/v1/job/{id}/summary", access.ReadJobs, named, jobs.jobSummary},
		{get, "/v1/job/{id}/allocations", access.ReadJobs, named, allocs.jobAllocs},
		{get, "/v1/job/{id}/evaluations", access.ReadJobs, named, evals.jobEvals},
		{get, "/v1/job/{id}/deployments", access.ReadJobs, named, deployments.jobDeployments},
		{get, "/v1/job/{id}/deployment", access.ReadJobs, named, deployments.latestDeployment},
		{get, "/v1/job/{id}/services", access.ReadJobs, named, services.jobServices},
		{get, "/v1/job/{id}/versions", access.ReadJobs, named, jobs.jobVersions},
		{put, "/v1/job/{id}/versions/{name}/tag", access.ChangeJobs, named, changes.tagVersion},
		{del, "/v1/job/{id}/versions/{name}/tag", access.ChangeJobs, named, changes.untagVersion},
		{get, "/v1/job/{id}/submission", access.ReadJobFiles, named, jobs.jobSubmission},
		{put, "/v1/job/{id}/revert", access.ChangeJobs, named, changes.revertJob},
		{put, "/v1/job/{id}/stable", access.ChangeJobs, named, changes.stabilizeJob},
		{put, "/v1/job/{id}/evaluate", access.ChangeJobs, named, changes.evaluateJob},
		{put, "/v1/job/{id}/dispatch", access.ChangeJobs, named, changes.dispatchJob},
		{put, "/v1/job/{id}/periodic/force", access.ChangeJobs, named, changes.launchJob},
		{get, "/v1/job/{id}/scale", access.ReadJobs, named, scaling.scaleStatus},
		{put, "/v1/job/{id}/scale", access.ChangeJobs, named, scaling.scaleJob},
		{get, "/v1/job/{id}/actions", access.ReadJobs, named, jobs.jobActions},
		{get, actionPath, access.Exec, b.ofAlloc, onAllocNode(tasks.runAction)},
		{get, "/v1/scaling/policies", access.ReadJobs, listed, scaling.listPolicies},
		{get, "/v1/scaling/policy/{id}", access.ReadJobs, everywhere, scaling.readPolicy},

		{get, "/v1/allocations", access.ReadJobs, listed, allocs.listAllocs},
		{get, "/v1/allocation/{id}", access.ReadJobs, b.ofAlloc, allocs.readAlloc},
		{get, "/v1/allocation/{id}/services", access.ReadJobs, b.ofAlloc, services.allocServices},
		{get, "/v1/allocation/{id}/checks", access.ReadJobs, b.ofAlloc, onAllocNode(tasks.allocChecks)},
		{put, "/v1/allocation/{id}/stop", access.ChangeJobs, b.ofAlloc, allocs.stopAlloc},
		{get, "/v1/client/allocation/{id}/checks", access.ReadJobs, b.ofAlloc, onAllocNode(tasks.allocChecks)},
		{get, "/v1/client/allocation/{id}/stats", access.ReadJobs, b.ofAlloc, onAllocNode(tasks.allocStats)},
		{put, "/v1/client/allocation/{id}/signal", access.ChangeJobs, b.ofAlloc, onAllocNode(tasks.signalAlloc)},
		{put, "/v1/client/allocation/{id}/restart", access.ChangeJobs, b.ofAlloc, onAllocNode(tasks.restartAlloc)},
		{get, "/v1/client/allocation/{id}/exec", access.Exec, b.ofAlloc, onAllocNode(tasks.exec)},
		{get, "/v1/client/allocation/{id}/gc", access.ChangeJobs, b.ofAlloc, onAllocNode(gc.collectAlloc)},
		{put, "/v1/client/allocation/{id}/gc", access.ChangeJobs, b.ofAlloc, onAllocNode(gc.collectAlloc)},
		{get, "/v1/client/fs/logs/{id}", access.ReadLogs, b.ofAlloc, onAllocNode(files.logs)},
		{get, "/v1/client/fs/ls/{id}", access.ReadAllocFiles, b.ofAlloc, onAllocNode(files.withFiles(files.listFiles))},
		{get, "/v1/client/fs/stat/{id}", access.ReadAllocFiles, b.ofAlloc, onAllocNode(files.withFiles(files.statFile))},
		{get, "/v1/client/fs/cat/{id}", access.ReadAllocFiles, b.ofAlloc, onAllocNode(files.withFiles(files.readFile))},
		{get, "/v1/client/fs/readat/{id}", access.ReadAllocFiles, b.ofAlloc, onAllocNode(files.withFiles(files.readFile))},
		{get, "/v1/client/fs/stream/{id}", access.ReadAllocFiles, b.ofAlloc, onAllocNode(files.withFiles(files.streamFile))},

		{get, "/v1/evaluations", access.ReadJobs, listed, evals.listEvals},
		{get, "/v1/evaluations/count", access.ReadJobs, listed, evals.countEvals},
		{get, "/v1/evaluation/{id}", access.ReadJobs, b.ofEval, evals.readEval},
		{get, "/v1/evaluation/{id}/allocations", access.ReadJobs, everywhere, allocs.evalAllocs},
		{get, "/v1/deployments", access.ReadJobs, listed, deployments.listDeployments},
		{get, "/v1/deployment/{id}", access.ReadJobs, b.ofDeployment, deployments.readDeployment},
		{get, "/v1/deployment/allocations/{id}", access.ReadJobs, everywhere, allocs.deploymentAllocs},
		{put, "/v1/deployment/promote/{id}", access.ChangeJobs, b.ofDeployment, deployments.promoteDeployment},
		{put, "/v1/deployment/pause/{id}", access.ChangeJobs, b.ofDeployment, deployments.pauseDeployment},
		{put, "/v1/deployment/fail/{id}", access.ChangeJobs, b.ofDeployment, deployments.failDeployment},
		{put, "/v1/deployment/allocation-health/{id}", access.ChangeJobs, b.ofDeployment, deployments.judgeAllocs},

		{get, "/v1/nodes", access.ReadCluster, global, nodes.listNodes},
		{get, "/v1/node/{id}", access.ReadCluster, global, nodes.readNode},
		{get, "/v1/node/{id}/allocations", access.ReadJobs, everywhere, allocs.nodeAllocs},
		{put, "/v1/node/{id}/drain", access.ManageNodes, global, nodes.drainNode},
		{put, "/v1/node/{id}/eligibility", access.ManageNodes, global, nodes.setEligibility},
		{put, "/v1/node/{id}/purge", access.ManageNodes, global, nodes.forgetNode},
		{get, "/v1/node/pools", access.ReadCluster, global, pools.listPools},
		{get, "/v1/node/pool/{id}", access.ReadCluster, global, pools.readPool},
		{get, "/v1/node/pool/{id}/nodes", access.ReadCluster, global, nodes.poolNodes},
		{get, "/v1/node/pool/{id}/jobs", access.ReadJobs, listed, jobs.poolJobs},
		{get, "/v1/client/metadata", access.ReadCluster, global, nodes.readMeta},
		{put, "/v1/client/metadata", access.ManageNodes, global, nodes.applyMeta},
		{get, "/v1/client/stats", access.ReadCluster, global, onNode(status.hostStats)},
		{get, "/v1/client/gc", access.ManageNodes, global, onNode(gc.collectNode)},
		{put, "/v1/client/gc", access.ManageNodes, global, onNode(gc.collectNode)},
		{get, "/v1/operator/scheduler/configuration", access.ReadCluster, global, operator.readSchedulerConfig},
		{put, "/v1/operator/scheduler/configuration", access.ManageNodes, global, operator.setSchedulerConfig},
		{put, "/v1/system/gc", access.ManageNodes, global, gc.collectRecords},
		{put, "/v1/system/reconcile/summaries", access.ManageNodes, global, reconcileSummaries},

		{get, "/v1/volumes", access.ReadJobs, listed, volumes.listVolumes},
		{put, "/v1/volume/host/create", access.ChangeJobs, withVolume, volumes.createVolume},
		{get, "/v1/volume/host/{id}", access.ReadJobs, ofData(b.findVolume), volumes.readVolume},
		{del, "/v1/volume/host/{id}", access.ChangeJobs, ofData(b.findVolume), data.deleteData(b.findVolume)},

		{get, "/v1/services", access.ReadServices, listed, services.listServices},
		{get, "/v1/service/{id}", access.ReadServices, listed, services.readService},
		{get, "/v1/vars", access.ReadVariables, listed, variables.listVariables},
		{get, "/v1/var/{id}", access.ReadVariables, named, variables.readVariable},
		{put, "/v1/var/{id}", access.ChangeVariables, inBody(call.MaxBody), variables.putVariable},
		{del, "/v1/var/{id}", access.ChangeVariables, named, variables.deleteVariable},
		{get, wire.SharesPath, access.ReadVariables, listed, shares.listShares},
		{put, wire.SharePath, access.ChangeVariables, named, shares.putShare},
		{del, wire.SharePath, access.ChangeVariables, named, shares.deleteShare},
		{get, "/v1/namespaces", access.ReadJobs, everywhere, namespaces.listNamespaces},
		{get, "/v1/namespace/{id}", access.ReadJobs, inPath, namespaces.readNamespace},
		{put, "/v1/namespace", access.ManageNamespaces, global, namespaces.applyNamespace},
		{put, "/v1/namespace/{id}", access.ManageNamespaces, global, namespaces.applyNamespace},
		{del, "/v1/namespace/{id}", access.ManageNamespaces, global, namespaces.deleteNamespace},

		{put, "/v1/search", access.ReadJobs, listed, search.searchPrefix},
		{put, "/v1/search/fuzzy", access.ReadJobs, listed, search.searchFuzzy},
		{get, "/v1/event/stream", access.ReadServices, listed, events.streamEvents},
		{get, "/v1/metrics", access.ReadJobs, everywhere, onNode(status.metrics)},
		{get, "/v1/agent/self", access.ReadCluster, global, agent.agentSelf},
		{get, "/v1/agent/members", access.ReadCluster, global, agent.agentMembers},
		{get, "/v1/agent/health", access.ReadCluster, global, agent.agentHealth},
		{get, "/v1/status/leader", access.ReadCluster, global, agent.leader},
		{get, "/v1/status/peers", access.ReadCluster, global, agent.peers},
		{get, "/v1/regions", access.ReadCluster, global, regions},

		{get, wire.StatusPath, access.ReadJobs, everywhere, onNode(status.status)},
		{get, wire.ProblemsPath, access.ReadJobs, listed, problems.listProblems},
		{put, wire.AcknowledgePath, access.ChangeJobs, named, problems.acknowledgeProblem},
		{get, wire.LostValuePath, access.ReadVariables, named, problems.readLostValue},
		{get, wire.ReceiversPath, access.ManageAlerts, global, alerts.listReceivers},
		{put, wire.ReceiverPath, access.ManageAlerts, global, alerts.addReceiver},
		{del, wire.ReceiverPath, access.ManageAlerts, global, alerts.removeReceiver},
		{put, wire.ReceiverTestPath, access.ManageAlerts, global, alerts.testReceiver},
		{get, wire.JobsPath, access.ReadJobs, listed, browse.browseJobs},
		{get, wire.AllocsPath, access.ReadJobs, listed, browse.browseAllocs},
		{get, wire.WhyPath, access.ReadJobs, named, jobs.why},
		{get, wire.RemnantsPath, access.ReadJobs, named, jobs.jobRemnants},
		{put, wire.RebalancePath, access.ChangeJobs, named, changes.rebalanceJob},
		{put, wire.MovePath, access.ChangeJobs, named, changes.moveJob},
		{get, wire.DataPath, access.ReadJobs, listed, data.listData},
		{del, wire.CopyPath, access.ChangeJobs, ofData(b.findCopy), data.deleteData(b.findCopy)},
		{get, wire.TarPath, access.ReadAllocFiles, ofData(b.findCopy), data.onCopyNode(data.exportData)},
		{put, wire.TarPath, access.ChangeJobs, ofData(b.findCopy), data.onCopyNode(data.importData)},
		{put, wire.ForgetPath, access.ManageNodes, global, nodes.forgetNode},
		{put, wire.GCPath, access.ManageNodes, global, onNode(gc.collectWithProgress)},
		{get, wire.TokensPath, access.ManageTokens, global, tokens.listTokens},
		{put, wire.TokensPath, access.ManageTokens, global, tokens.createToken},
		{del, wire.TokenPath, access.ManageTokens, global, tokens.revokeToken},
		{get, wire.SnapshotPath, access.ManageSnapshots, global, snapshots.saveSnapshot},
		{put, wire.SnapshotPath, access.ManageSnapshots, global, snapshots.restoreSnapshot},
		{get, wire.SelfPath, access.ReadCluster, global, describeCaller},
		{put, wire.SignInPath, access.ReadCluster, global, dashboard.newSignIn},
		{del, wire.SignInPath, access.ReadCluster, global, dashboard.signOut},
	}
}
