package kube

import (
	"strings"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // registers the provider
	"k8s.io/client-go/rest"
)

// useAuthProvider gives all of a cluster's API servers one provider. Left to itself the library makes
// one for each address, and each would spend the same refresh token; and it shares one among all users of an address.
func useAuthProvider(config *rest.Config, settings Settings) error {
	if config.AuthProvider == nil {
		return nil
	}
	provider, err := rest.GetAuthProvider(config.Host+" "+settings.Kubeconfig+" "+settings.Context, config.AuthProvider, config.AuthConfigPersister)
	if err != nil {
		return err
	}
	config.AuthProvider = nil
	config.Wrap(provider.WrapTransport)
	return nil
}

// isSignedOut reports whether the OIDC provider has no token, and waiting would bring none. Its errors have no types.
func isSignedOut(err error) bool {
	return strings.Contains(err.Error(), "No valid id-token") || strings.Contains(err.Error(), "invalid_grant")
}
