package maas

// CustomPowerType is a power type that no release of MAAS has.
const CustomPowerType = "shelf"

var customDriver = &driver{name: CustomPowerType, label: "A site's own driver", chassis: true, settings: []*setting{
	{name: "shelf_host", label: "Shelf", required: true},
	{name: "shelf_pin", label: "PIN", required: true, secret: true},
	{name: "sled", label: "Sled", required: true, own: true},
}}

// InstallCustomDriver makes the site describe CustomPowerType too. It can switch a machine, but not ask for its state.
func (s *Server) InstallCustomDriver() {
	defer s.lock()()
	s.addedDrivers = []*driver{customDriver}
}
