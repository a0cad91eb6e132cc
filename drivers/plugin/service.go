package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"sync"

	goplugin "github.com/hashicorp/go-plugin"

	"caravan/drivers"
	"caravan/model"
)

// errRetiring fails a call at the level of the connection, so that the host takes it to the next plugin.
var errRetiring = errors.New("the plugin is retiring")

// service is a driver as net/rpc wants it, for one agent's connection.
type service struct {
	*server
	ctx   context.Context // ends with the connection
	agent func() (*rpc.Client, error)

	cancelsMu sync.Mutex
	cancels   map[CallID]context.CancelFunc
}

func newService(ctx context.Context, s *server, broker *goplugin.MuxBroker) *service {
	agent := sync.OnceValues(func() (*rpc.Client, error) {
		conn, err := broker.Dial(callbackStream)
		if err != nil {
			return nil, err
		}
		return rpc.NewClient(conn), nil
	})
	return &service{server: s, ctx: ctx, agent: agent, cancels: map[CallID]context.CancelFunc{}}
}

// answer runs one call of the driver under a context that the agent can cancel.
func answer[V any](s *service, call CallID, reply *Reply[V], method func(context.Context) (V, error)) error {
	if !s.calls.TryRLock() {
		return errRetiring
	}
	defer s.calls.RUnlock()
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	s.cancelsMu.Lock()
	s.cancels[call] = cancel
	s.cancelsMu.Unlock()

	value, err := method(ctx)

	s.cancelsMu.Lock()
	delete(s.cancels, call)
	s.cancelsMu.Unlock()
	if err != nil && s.serving.Err() != nil {
		return errRetiring
	}
	*reply = Reply[V]{Value: value, Failure: failureOf(err)}
	return nil
}

// Cancel cancels a call, and says whether it was running.
func (s *service) Cancel(call CallID, found *bool) error {
	s.cancelsMu.Lock()
	defer s.cancelsMu.Unlock()
	if cancel := s.cancels[call]; cancel != nil {
		cancel()
		*found = true
	}
	return nil
}

func (s *service) Hello(hello Hello, welcome *Welcome) error {
	if hello.Version != s.launchConfig.Version {
		welcome.Retiring = true
		s.retire()
		return nil
	}
	go func() { _, _ = s.agent() }() // the agent waits only so long; callbacks report a failure
	welcome.PID = os.Getpid()
	if parent, ok := s.driver.(Parent); ok {
		tasks, err := s.driver.Tasks(s.ctx)
		if err != nil {
			return err
		}
		welcome.FIFOs = map[drivers.TaskID][]string{}
		for _, id := range tasks {
			welcome.FIFOs[id] = parent.FIFOs(id)
		}
	}
	return nil
}

func (s *service) Retire(None, *None) error {
	s.dismissed.Store(true)
	s.retire()
	return nil
}

func (s *service) Status(r Request[model.DriverStatus], reply *Reply[model.DriverStatus]) error {
	return answer(s, r.Call, reply, bind(s.driver.Status, r.Args))
}

func (s *service) Start(r Request[drivers.TaskSpec], reply *Reply[Started]) error {
	return answer(s, r.Call, reply, func(ctx context.Context) (started Started, err error) {
		started.Run, err = s.driver.Start(ctx, r.Args, s.caller(r.Call).progress)
		if parent, ok := s.driver.(Parent); ok && err == nil && started.Run.Exit == nil {
			started.FIFOs = parent.FIFOs(r.Args.ID)
		}
		return started, err
	})
}

func (s *service) Prepare(r Request[drivers.TaskSpec], reply *Reply[None]) error {
	if preparer, ok := s.driver.(drivers.Preparer); ok {
		return answer(s, r.Call, reply, func(ctx context.Context) (None, error) {
			return None{}, preparer.Prepare(ctx, r.Args, s.caller(r.Call).progress)
		})
	}
	return nil
}

func (s *service) Inspect(r Request[drivers.TaskID], reply *Reply[drivers.Run]) error {
	return answer(s, r.Call, reply, bind(s.driver.Inspect, r.Args))
}

func (s *service) Wait(r Request[drivers.TaskID], reply *Reply[drivers.Run]) error {
	return answer(s, r.Call, reply, bind(s.driver.Wait, r.Args))
}

func (s *service) Signal(r Request[SignalArgs], reply *Reply[None]) error {
	return answer(s, r.Call, reply, func(ctx context.Context) (None, error) {
		return None{}, s.driver.Signal(ctx, r.Args.ID, r.Args.Signal)
	})
}

func (s *service) Kill(r Request[drivers.TaskID], reply *Reply[None]) error {
	return answer(s, r.Call, reply, bindAction(s.driver.Kill, r.Args))
}

func (s *service) Destroy(r Request[drivers.TaskID], reply *Reply[None]) error {
	return answer(s, r.Call, reply, bindAction(s.driver.Destroy, r.Args))
}

func (s *service) Tasks(r Request[None], reply *Reply[[]drivers.TaskID]) error {
	return answer(s, r.Call, reply, s.driver.Tasks)
}

func (s *service) Stats(r Request[drivers.TaskID], reply *Reply[drivers.Stats]) error {
	return answer(s, r.Call, reply, bind(s.driver.Stats, r.Args))
}

func (s *service) Exec(r Request[ExecArgs], reply *Reply[model.Exit]) error {
	return answer(s, r.Call, reply, func(ctx context.Context) (model.Exit, error) {
		return s.driver.Exec(ctx, r.Args.ID, s.caller(r.Call).command(ctx, r.Args))
	})
}

func (s *service) CreateSandbox(r Request[drivers.SandboxSpec], reply *Reply[drivers.Sandbox]) error {
	if sandboxer, ok := s.driver.(drivers.Sandboxer); ok {
		return answer(s, r.Call, reply, bind(sandboxer.CreateSandbox, r.Args))
	}
	reply.Failure = failureOf(fmt.Errorf("driver %s makes no networks: %w", s.launchConfig.Name, errors.ErrUnsupported))
	return nil
}

func (s *service) DestroySandbox(r Request[model.AllocID], reply *Reply[None]) error {
	if sandboxer, ok := s.driver.(drivers.Sandboxer); ok {
		return answer(s, r.Call, reply, bindAction(sandboxer.DestroySandbox, r.Args))
	}
	return nil
}

func (s *service) Garbage(r Request[[]json.RawMessage], reply *Reply[[]drivers.Garbage]) error {
	if collector, ok := s.driver.(drivers.Collector); ok {
		return answer(s, r.Call, reply, bind(collector.Garbage, r.Args))
	}
	return nil
}

func (s *service) Collect(r Request[string], reply *Reply[None]) error {
	if collector, ok := s.driver.(drivers.Collector); ok {
		return answer(s, r.Call, reply, bindAction(collector.Collect, r.Args))
	}
	return nil
}

func bind[A, V any](method func(context.Context, A) (V, error), args A) func(context.Context) (V, error) {
	return func(ctx context.Context) (V, error) { return method(ctx, args) }
}

func bindAction[A any](method func(context.Context, A) error, args A) func(context.Context) (None, error) {
	return func(ctx context.Context) (None, error) { return None{}, method(ctx, args) }
}
