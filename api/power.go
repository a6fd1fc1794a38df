package api

import (
	"slices"
	"strings"
)

// PowerType is how MAAS reaches a machine's BMC.
type PowerType string

// The power types.
const (
	PowerIPMI    PowerType = "ipmi"
	PowerRedfish PowerType = "redfish"
	PowerAMT     PowerType = "amt"
	PowerVirsh   PowerType = "virsh"
	PowerLXD     PowerType = "lxd"
	PowerWebhook PowerType = "webhook"
	PowerManual  PowerType = "manual"
)

// Values lists the power types.
func (PowerType) Values() []string {
	return []string{"ipmi", "redfish", "amt", "virsh", "lxd", "webhook", "manual"}
}

// parameters lists what a power type needs and what else it takes.
func (t PowerType) parameters() (required, optional []string) {
	switch t {
	case PowerIPMI:
		return []string{"power_address"}, []string{
			"power_user", "power_pass", "k_g", "power_driver", "power_boot_type",
			"cipher_suite_id", "privilege_level", "workaround_flags", "mac_address",
		}
	case PowerRedfish:
		return []string{"power_address", "power_user", "power_pass"}, []string{"node_id"}
	case PowerAMT:
		return []string{"power_address"}, []string{"power_user", "power_pass", "port"}
	case PowerVirsh:
		return []string{"power_address", "power_id"}, []string{"power_pass"}
	case PowerLXD:
		return []string{"power_address", "instance_name"}, []string{"project", "password", "certificate", "key"}
	case PowerWebhook:
		return []string{"power_on_uri", "power_off_uri", "power_query_uri"}, []string{
			"power_on_regex", "power_off_regex", "power_user", "power_pass", "power_token", "power_verify_ssl",
		}
	default:
		return nil, nil
	}
}

// Takes reports whether the power type has a parameter.
func (t PowerType) Takes(parameter string) bool {
	required, optional := t.parameters()
	return slices.Contains(required, parameter) || slices.Contains(optional, parameter)
}

// PowerParameters are MAAS's power parameters, under MAAS's names. Each power type takes some of them.
type PowerParameters struct {
	Address         string   `json:"power_address,omitempty"`
	User            string   `json:"power_user,omitempty"`
	Pass            Secret   `json:"power_pass,omitzero"`
	KG              Secret   `json:"k_g,omitzero"`
	Driver          string   `json:"power_driver,omitempty"`
	BootType        string   `json:"power_boot_type,omitempty"`
	CipherSuiteID   string   `json:"cipher_suite_id,omitempty"`
	PrivilegeLevel  string   `json:"privilege_level,omitempty"`
	WorkaroundFlags []string `json:"workaround_flags,omitzero"`
	MACAddress      MAC      `json:"mac_address,omitempty"`
	NodeID          string   `json:"node_id,omitempty"`
	Port            string   `json:"port,omitempty"`
	ID              string   `json:"power_id,omitempty"`
	InstanceName    string   `json:"instance_name,omitempty"`
	Project         string   `json:"project,omitempty"`
	Password        Secret   `json:"password,omitzero"`
	Certificate     string   `json:"certificate,omitempty"`
	Key             Secret   `json:"key,omitzero"`
	OnURI           string   `json:"power_on_uri,omitempty"`
	OffURI          string   `json:"power_off_uri,omitempty"`
	QueryURI        string   `json:"power_query_uri,omitempty"`
	OnRegex         string   `json:"power_on_regex,omitempty"`
	OffRegex        string   `json:"power_off_regex,omitempty"`
	Token           Secret   `json:"power_token,omitzero"`
	VerifySSL       *bool    `json:"power_verify_ssl,omitempty"`
}

// PowerParameter is one parameter that is set: it has values or a secret.
type PowerParameter struct {
	Name   string
	Values []string
	Secret Secret
}

// List returns the parameters that are set, spelt as MAAS wants them.
func (p PowerParameters) List() []PowerParameter {
	var list []PowerParameter
	plain := func(name string, values ...string) {
		if len(values) > 0 && values[0] != "" {
			list = append(list, PowerParameter{Name: name, Values: values})
		}
	}
	secret := func(name string, value Secret) {
		if !value.IsZero() {
			list = append(list, PowerParameter{Name: name, Secret: value})
		}
	}
	plain("power_address", p.Address)
	plain("power_user", p.User)
	secret("power_pass", p.Pass)
	secret("k_g", p.KG)
	plain("power_driver", strings.ToUpper(p.Driver))
	plain("power_boot_type", strings.ToLower(p.BootType))
	plain("cipher_suite_id", p.CipherSuiteID)
	plain("privilege_level", strings.ToUpper(p.PrivilegeLevel))
	plain("workaround_flags", p.WorkaroundFlags...)
	if p.WorkaroundFlags != nil && len(p.WorkaroundFlags) == 0 {
		// MAAS's choice for no flag. Without it, MAAS sets one.
		list = append(list, PowerParameter{Name: "workaround_flags", Values: []string{""}})
	}
	plain("mac_address", string(p.MACAddress))
	plain("node_id", p.NodeID)
	plain("port", p.Port)
	plain("power_id", p.ID)
	plain("instance_name", p.InstanceName)
	plain("project", p.Project)
	secret("password", p.Password)
	plain("certificate", p.Certificate)
	secret("key", p.Key)
	plain("power_on_uri", p.OnURI)
	plain("power_off_uri", p.OffURI)
	plain("power_query_uri", p.QueryURI)
	plain("power_on_regex", p.OnRegex)
	plain("power_off_regex", p.OffRegex)
	secret("power_token", p.Token)
	if p.VerifySSL != nil {
		plain("power_verify_ssl", map[bool]string{true: "y", false: "n"}[*p.VerifySSL])
	}
	return list
}

func (p PowerParameters) validate(kind PowerType, problems *Problems) {
	required, optional := kind.parameters()
	known, list := slices.Concat(required, optional), p.List()
	for _, name := range required {
		if !slices.ContainsFunc(list, func(given PowerParameter) bool { return given.Name == name }) {
			problems.Addf("power_parameters."+name, "is required for power type %s", kind)
		}
	}
	for _, given := range list {
		field := "power_parameters." + given.Name
		switch {
		case len(known) == 0:
			problems.Addf(field, "power type %s takes no parameters; remove it", kind)
		case !slices.Contains(known, given.Name):
			problems.Addf(field, "is not for power type %s, which takes %s", kind, strings.Join(known, ", "))
		case given.holdsCredentials():
			problems.Addf(field, "has a password in its URL, or an account or a token, where it would be stored in clear; "+
				"move it to power_user and power_pass, or power_token, and write any other @ as %%40")
		case given.Name == "power_address" && standIn.MatchString(p.Address):
			problems.Addf(field, "%q is a placeholder; write the BMC's address", p.Address)
		case given.Name == "power_address" && kind.HasBMC() && !isHost(p.For(kind).Address):
			problems.Addf(field, "must be the BMC's address or name alone, such as 192.0.2.7, with no http://, path or prefix length")
		}
	}
}

// holdsCredentials reads as a URL each address, and whatever else looks like one.
func (p PowerParameter) holdsCredentials() bool {
	isAddress := p.Name == "power_address" || strings.HasSuffix(p.Name, "_uri")
	return slices.ContainsFunc(p.Values, func(value string) bool {
		return (isAddress || strings.Contains(value, "://")) && len(URL(value).Credentials()) > 0
	})
}
