// Package kube simulates as much of Kubernetes as taking a node out involves:
// Nodes, pods, evictions under disruption budgets, and volume attachments, with
// stand-ins for the kubelets and the controllers behind them.
package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-dev/slipway/sandbox/pki"
	"github.com/slipway-dev/slipway/sandbox/wire"
)

// Options configure a Server.
type Options struct {
	// Phase is how long a pod takes to stop or start, a volume to detach, and a silent Node to turn NotReady.
	Phase time.Duration
	// Tap may be nil.
	Tap *wire.Tap
	// NoControllers leaves a bare API server: nothing changes unless a request changes it.
	NoControllers bool
}

// Server is one Kubernetes cluster. It is safe for concurrent use.
type Server struct {
	options       Options
	ca            pki.Pair
	admin, viewer string

	mu            sync.Mutex
	closed        bool
	servers       []*http.Server
	objects       map[key]Object
	version       int
	kubelets      map[string]bool
	terminating   map[string]bool
	evictions     []string
	installed     map[schema.GroupVersion]bool
	forbidden     []string
	cordonsPinned bool
	out           []string
	outages       [][]string
	unscheduled   []*corev1.Pod
	// daemons has the DaemonSet pods of each Node that was deleted.
	daemons map[string][]*corev1.Pod
}

// New makes an empty cluster. Listen gives it an address.
func New(o Options) *Server {
	o.Phase = cmp.Or(o.Phase, time.Second)
	return &Server{
		options: o, ca: pki.NewCA("kubernetes"), admin: rand.Text(), viewer: rand.Text(),
		objects: map[key]Object{}, kubelets: map[string]bool{}, terminating: map[string]bool{}, installed: map[schema.GroupVersion]bool{},
		daemons: map[string][]*corev1.Pod{},
	}
}

// Health is the state of one API server.
type Health int

// The states of an API server.
const (
	// Down is an API server whose machine is off.
	Down Health = iota
	// NoEtcd is one that runs but has lost its etcd.
	NoEtcd
	// Up is one that works.
	Up
)

// Listen starts an API server on a free loopback port, and returns the address.
func (s *Server) Listen(health func() Health) (string, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("listen for Kubernetes: %w", err)
	}
	server := &http.Server{
		Handler: s.options.Tap.HTTP(describe, s.handler(health)), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(tls.NewListener(listener, s.ca.Server("kubernetes", "localhost").TLS())) }() // ends with Close
	defer s.lock()()
	s.servers = append(s.servers, server)
	return listener.Addr().String(), nil
}

// Kubeconfig returns an administrator's kubeconfig for the API server at an address.
func (s *Server) Kubeconfig(address string) []byte { return s.kubeconfig(address, s.admin) }

// ViewerKubeconfig returns the kubeconfig of the user "slipway", who may only read.
func (s *Server) ViewerKubeconfig(address string) []byte { return s.kubeconfig(address, s.viewer) }

// IDToken returns the administrator's token in the form of an OpenID Connect provider's.
func (s *Server) IDToken() string {
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":4102444800}`)) + "." + s.admin
}

func (s *Server) kubeconfig(address, token string) []byte {
	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: sandbox
clusters:
  - name: sandbox
    cluster:
      server: https://%s
      certificate-authority-data: %s
contexts:
  - name: sandbox
    context: {cluster: sandbox, user: sandbox}
users:
  - name: sandbox
    user: {token: %s}
`, address, base64.StdEncoding.EncodeToString(s.ca.CertificatePEM()), token)
}

// Close stops the API servers and the controllers.
func (s *Server) Close() {
	defer s.lock()()
	s.closed = true
	for _, server := range s.servers {
		_ = server.Close() // nothing is left to do about a listener that will not close
	}
}

// lock returns a function that lets the controllers catch up and then unlocks.
func (s *Server) lock() (unlock func()) {
	s.mu.Lock()
	before := s.version
	return func() {
		if s.version != before && !s.options.NoControllers {
			s.schedule()
			s.countBudgets()
			s.noteOutages()
		}
		s.mu.Unlock()
	}
}

// later has a controller act after a phase, with the lock held.
func (s *Server) later(act func()) {
	if s.options.NoControllers {
		return
	}
	time.AfterFunc(s.options.Phase, func() {
		defer s.lock()()
		if !s.closed {
			act()
		}
	})
}
