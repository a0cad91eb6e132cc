package check

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"caravan/model"
)

// probeGRPC calls grpc.health.v1.Health/Check, on a connection of its own.
func probeGRPC(ctx context.Context, spec model.Check, target Target) (Outcome, error) {
	security := insecure.NewCredentials()
	if spec.TLS {
		security = credentials.NewTLS(tlsConfig(spec))
	}
	// With "passthrough" and no proxy, the agent dials the task and nothing else, whatever its environment says.
	conn, err := grpc.NewClient("passthrough:///"+target.Address, grpc.WithTransportCredentials(security),
		grpc.WithNoProxy(), grpc.WithMaxHeaderListSize(maxHeader))
	if err != nil {
		return Outcome{}, err
	}
	defer conn.Close()
	request := &grpc_health_v1.HealthCheckRequest{Service: spec.GRPCService}
	reply, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, request, grpc.MaxCallRecvMsgSize(maxOutput))
	if err != nil {
		return Outcome{}, err
	}
	if reply.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return Outcome{Status: model.CheckFailing, Output: "not serving"}, nil
	}
	return Outcome{Status: model.CheckPassing, Output: "serving"}, nil
}
