package api

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// PowerType is how MAAS reaches a machine's BMC: any type that the site describes.
type PowerType string

// Some of the power types.
const (
	PowerIPMI    PowerType = "ipmi"
	PowerRedfish PowerType = "redfish"
	PowerAMT     PowerType = "amt"
	PowerVirsh   PowerType = "virsh"
	PowerLXD     PowerType = "lxd"
	PowerWebhook PowerType = "webhook"
	PowerManual  PowerType = "manual"
)

// UnmarshalText reads a power type in any case.
func (t *PowerType) UnmarshalText(text []byte) error {
	*t = PowerType(strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(string(text))))
	return nil
}

// isSlipForIPMI is true for ipmi with its letters out of order, or with more after them.
func (t PowerType) isSlipForIPMI() bool {
	letters := []byte(t)
	slices.Sort(letters)
	return t != PowerIPMI && (string(letters) == "iimp" || strings.HasPrefix(string(t), "ipm"))
}

var powerName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

// IsPowerName reports whether a text is spelt as MAAS spells power types and parameters.
func IsPowerName(name string) bool { return powerName.MatchString(name) }

// PowerParameters are MAAS's power parameters, under MAAS's names. The site says which of them a power
// type takes. A field here says only whether a parameter is a secret, or may be stored in clear.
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
	OffMode         string   `json:"power_off_mode,omitempty"`
	TokenName       string   `json:"power_token_name,omitempty"`
	TokenSecret     Secret   `json:"power_token_secret,omitzero"`
	VMName          string   `json:"power_vm_name,omitempty"`
	VMUUID          string   `json:"power_uuid,omitempty"`
	PowerPort       string   `json:"power_port,omitempty"`
	Protocol        string   `json:"power_protocol,omitempty"`
	NovaID          string   `json:"nova_id,omitempty"`
	OSTenantName    string   `json:"os_tenantname,omitempty"`
	OSUsername      string   `json:"os_username,omitempty"`
	OSPassword      Secret   `json:"os_password,omitzero"`
	OSAuthURL       string   `json:"os_authurl,omitempty"`
	NodeOutlet      string   `json:"node_outlet,omitempty"`
	OutletID        string   `json:"outlet_id,omitempty"`
	OnDelay         string   `json:"power_on_delay,omitempty"`
	PDUType         string   `json:"pdu_type,omitempty"`
	UUID            string   `json:"uuid,omitempty"`
	ServerName      string   `json:"server_name,omitempty"`
	LPAR            string   `json:"lpar,omitempty"`
	PartitionName   string   `json:"power_partition_name,omitempty"`
	HWAddress       string   `json:"power_hwaddress,omitempty"`
	BladeID         string   `json:"blade_id,omitempty"`
	SystemID        string   `json:"system_id,omitempty"`
	Control         string   `json:"power_control,omitempty"`
	// Other holds any other parameter, and one of the above that is given as a secret although its field is none.
	// In JSON they stand beside the fields.
	Other map[string]PowerValue `json:"-"`
}

// powerFields are the fields of PowerParameters, by MAAS's names.
var powerFields = func() map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[PowerParameters]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" {
			fields[name] = field
		}
	}
	return fields
}()

// IsHarmlessPower reports whether a power parameter is known to hold no secret.
func IsHarmlessPower(name string) bool {
	field, known := powerFields[name]
	return known && field.Type != reflect.TypeFor[Secret]()
}

// HasPowerField reports whether a parameter goes in a field of PowerParameters, and not in Other.
func HasPowerField(name string, givenAsSecret bool) bool {
	_, known := powerFields[name]
	return known && (!givenAsSecret || !IsHarmlessPower(name))
}

// IsZero reports whether no parameter is set.
func (p PowerParameters) IsZero() bool { return len(p.List()) == 0 }

// PowerParameter is one parameter that is set: it has values or a secret.
type PowerParameter struct {
	Name   string
	Values []string
	Secret Secret
}

// List returns the parameters that are set, spelt as MAAS wants them. A list in Other has an entry for each item.
func (p PowerParameters) List() []PowerParameter {
	p.Driver, p.PrivilegeLevel = strings.ToUpper(p.Driver), strings.ToUpper(p.PrivilegeLevel)
	p.BootType, p.OffMode = strings.ToLower(p.BootType), strings.ToLower(p.OffMode)
	var list []PowerParameter
	fields := reflect.ValueOf(p)
	for name, field := range powerFields {
		if value := fields.FieldByIndex(field.Index); !value.IsZero() {
			list = append(list, powerParameterOf(name, value))
		}
	}
	slices.SortFunc(list, func(a, b PowerParameter) int { return powerFields[a.Name].Index[0] - powerFields[b.Name].Index[0] })
	for _, name := range slices.Sorted(maps.Keys(p.Other)) {
		for _, item := range p.Other[name] {
			if !item.Secret.IsZero() {
				list = append(list, PowerParameter{Name: name, Secret: item.Secret})
			} else if item.Clear != "" {
				list = append(list, PowerParameter{Name: name, Values: []string{item.Clear}})
			}
		}
	}
	return list
}

func powerParameterOf(name string, field reflect.Value) PowerParameter {
	parameter := PowerParameter{Name: name}
	switch value := field.Interface().(type) {
	case Secret:
		parameter.Secret = value
	case *bool:
		parameter.Values = []string{map[bool]string{true: "y", false: "n"}[*value]}
	case []string:
		if parameter.Values = value; len(value) == 0 {
			// MAAS's choice for none. Without it, MAAS sets its default.
			parameter.Values = []string{""}
		}
	default:
		parameter.Values = []string{field.String()}
	}
	return parameter
}

// validate makes the checks that need no MAAS. The set may be partial, and the kind empty.
func (p PowerParameters) validate(kind PowerType, problems *Problems) {
	if kind != "" && !IsPowerName(string(kind)) {
		problems.Addf("power_type", "must be MAAS's name for a power type, such as ipmi, redfish, proxmox or manual")
	}
	for _, given := range p.List() {
		field := "power_parameters." + given.Name
		switch {
		case !IsPowerName(given.Name):
			problems.Addf("power_parameters", "has a name that is not made of lower-case letters, digits and _")
		case kind == PowerManual:
			problems.Addf(field, "power type %s takes no parameters; remove it", kind)
		case !given.Secret.IsZero():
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
	isAddress := p.Name == "power_address" || strings.HasSuffix(p.Name, "_uri") || strings.HasSuffix(p.Name, "url")
	return slices.ContainsFunc(p.Values, func(value string) bool {
		return (isAddress || strings.Contains(value, "://")) && len(URL(value).Credentials()) > 0
	})
}
