package maas

import (
	"slices"
	"strings"
)

const (
	machinePath   = "machines/{id}/"
	nodePath      = "nodes/{id}/"
	nicsPath      = nodePath + "interfaces/"
	nicPath       = nicsPath + "{id}/"
	disksPath     = nodePath + "blockdevices/"
	diskPath      = disksPath + "{id}/"
	partitionPath = diskPath + "partition/{id}"
	raidPath      = nodePath + "raid/{id}/"
	vgPath        = nodePath + "volume-group/{id}/"
	vgsPath       = nodePath + "volume-groups/"
)

type handler func(*Server, *request) (reply, error)

type route struct {
	needs  permission
	handle handler
}

// routes is keyed by the call's name on the wire.
var routes = map[string]route{
	"GET version/":                         {anyone, (*Server).version},
	"GET users/ whoami":                    {view, (*Server).whoami},
	"GET maas/ get_config":                 {adminRead, (*Server).getConfig},
	"POST maas/ set_config":                {admin, (*Server).setConfig},
	"GET zones/":                           {view, zones.list},
	"GET zones/{name}/":                    {view, zones.read},
	"GET resourcepools/":                   {view, pools.list},
	"GET resourcepool/{id}/":               {view, pools.read},
	"GET domains/":                         {view, domains.list},
	"GET domains/{id}/":                    {view, domains.read},
	"GET boot-resources/":                  {view, (*Server).listImages},
	"GET scripts/":                         {view, (*Server).listScripts},
	"GET events/ query":                    {view, (*Server).queryEvents},
	"GET pods/":                            {view, (*Server).listVMHosts},
	"GET vm-hosts/":                        {view, (*Server).listVMHosts},
	"GET tags/":                            {view, (*Server).listTags},
	"POST tags/":                           {admin, (*Server).createTag},
	"GET tags/{name}/":                     {view, (*Server).readTag},
	"DELETE tags/{name}/":                  {admin, (*Server).deleteTag},
	"GET tags/{name}/ machines":            {view, (*Server).taggedMachines},
	"GET tags/{name}/ nodes":               {view, (*Server).taggedMachines},
	"POST tags/{name}/ update_nodes":       {admin, (*Server).updateTaggedNodes},
	"GET fabrics/":                         {view, (*Server).listFabrics},
	"GET fabrics/{id}/vlans/":              {view, (*Server).listVLANs},
	"GET vlans/{id}/":                      {view, (*Server).readVLAN},
	"GET subnets/":                         {view, (*Server).listSubnets},
	"GET subnets/{id}/":                    {view, (*Server).readSubnet},
	"PUT subnets/{id}/":                    {admin, (*Server).updateSubnet},
	"GET subnets/{id}/ ip_addresses":       {view, (*Server).listAddresses},
	"GET subnets/{id}/ reserved_ip_ranges": {view, (*Server).listRangesInUse},
	"POST ipaddresses/ reserve":            {view, (*Server).reserveAddress},
	"GET ipranges/":                        {view, (*Server).listRanges},

	"GET nodes/":              {view, listNodes(machineNode, deviceNode, controllerNode)},
	"GET devices/":            {view, listNodes(deviceNode)},
	"GET rackcontrollers/":    {view, listNodes(controllerNode)},
	"GET machines/":           {view, listNodes(machineNode)},
	"POST machines/":          {view, (*Server).createMachine},
	"POST machines/ allocate": {view, (*Server).allocate},
	"POST machines/ release":  {view, (*Server).releaseMachines},

	"GET nodes/ is_registered":                  {view, (*Server).isRegistered},
	"GET machines/ is_registered":               {view, (*Server).isRegistered},
	"GET machines/ power_parameters":            {adminRead, (*Server).listPowerParameters},
	"GET rackcontrollers/ describe_power_types": {adminRead, (*Server).describePowerTypes},

	"GET " + nodePath:                            {view, (*Server).readNode},
	"GET " + nodePath + "results/":               {view, (*Server).listResults},
	"GET " + nodePath + "results/{id}/":          {view, (*Server).readResults},
	"GET " + nodePath + "results/{id}/ download": {view, (*Server).downloadResults},

	"GET " + machinePath:                                        {view, (*Server).readNode},
	"PUT " + machinePath:                                        {admin, onMachine((*Server).updateMachine)},
	"DELETE " + machinePath:                                     {admin, (*Server).deleteMachine},
	"GET " + machinePath + " power_parameters":                  {adminRead, (*Server).readPowerParameters},
	"GET " + machinePath + " get_token":                         {adminRead, (*Server).getToken},
	"GET " + machinePath + " query_power_state":                 {view, (*Server).queryPowerState},
	"POST " + machinePath + " power_on":                         {edit, onMachine((*Server).powerOn)},
	"POST " + machinePath + " power_off":                        {edit, (*Server).powerOff},
	"POST " + machinePath + " commission":                       {admin, onMachine((*Server).commission)},
	"POST " + machinePath + " test":                             {admin, onMachine((*Server).test)},
	"POST " + machinePath + " abort":                            {edit, onMachine((*Server).abort)},
	"POST " + machinePath + " deploy":                           {edit, onMachine((*Server).deploy)},
	"POST " + machinePath + " release":                          {edit, onMachine((*Server).release)},
	"POST " + machinePath + " rescue_mode":                      {admin, onMachine((*Server).enterRescue)},
	"POST " + machinePath + " exit_rescue_mode":                 {admin, onMachine((*Server).exitRescue)},
	"POST " + machinePath + " set_workload_annotations":         {edit, onMachine((*Server).annotate)},
	"POST " + machinePath + " lock":                             {locker, onMachine((*Server).lockMachine)},
	"POST " + machinePath + " unlock":                           {locker, onMachine((*Server).unlockMachine)},
	"POST " + machinePath + " mark_broken":                      {edit, onMachine((*Server).markBroken)},
	"POST " + machinePath + " mark_fixed":                       {admin, onMachine((*Server).markFixed)},
	"POST " + machinePath + " override_failed_testing":          {admin, onMachine((*Server).overrideFailedTesting)},
	"POST " + machinePath + " clear_default_gateways":           {admin, onMachine((*Server).clearGateways)},
	"POST " + machinePath + " set_storage_layout":               {admin, onMachine((*Server).setStorageLayout)},
	"POST " + machinePath + " restore_networking_configuration": {admin, onMachine(restore(true, false))},
	"POST " + machinePath + " restore_storage_configuration":    {admin, onMachine(restore(false, true))},
	"POST " + machinePath + " restore_default_configuration":    {admin, onMachine(restore(true, true))},

	"GET " + nicsPath:                          {view, (*Server).listNICs},
	"POST " + nicsPath + " create_physical":    {admin, newNIC("create", (*Server).createPhysical)},
	"POST " + nicsPath + " create_bond":        {admin, newNIC("create bond", (*Server).createBond)},
	"POST " + nicsPath + " create_bridge":      {admin, newNIC("create bridge", (*Server).createBridge)},
	"POST " + nicsPath + " create_vlan":        {admin, newNIC("create VLAN", (*Server).createVLAN)},
	"GET " + nicPath:                           {view, onNIC("", nil)},
	"PUT " + nicPath:                           {admin, onNIC("", (*Server).updateNIC)},
	"DELETE " + nicPath:                        {admin, gone(onNIC("delete interface", (*Server).deleteNIC))},
	"POST " + nicPath + " add_tag":             {admin, onNIC("", tagNIC(true))},
	"POST " + nicPath + " remove_tag":          {admin, onNIC("", tagNIC(false))},
	"POST " + nicPath + " link_subnet":         {admin, onNIC("link subnet", (*Server).linkSubnet)},
	"POST " + nicPath + " unlink_subnet":       {admin, onNIC("unlink subnet", (*Server).unlinkSubnet)},
	"POST " + nicPath + " set_default_gateway": {admin, onNIC("set default gateway", (*Server).setDefaultGateway)},
	"POST " + nicPath + " disconnect":          {admin, onNIC("disconnect", (*Server).disconnect)},

	"GET " + disksPath:                    {view, (*Server).listDisks},
	"POST " + disksPath:                   {admin, (*Server).createDisk},
	"GET " + diskPath:                     {view, onVolume(nil)},
	"PUT " + diskPath:                     {admin, onVolume((*Server).updateDisk)},
	"DELETE " + diskPath:                  {admin, (*Server).deleteDisk},
	"POST " + diskPath + " set_boot_disk": {admin, (*Server).setBootDisk},
	"POST " + diskPath + " add_tag":       {admin, onVolume(tagVolume(true))},
	"POST " + diskPath + " remove_tag":    {admin, onVolume(tagVolume(false))},
	"POST " + diskPath + " format":        {edit, onVolume((*Server).format)},
	"POST " + diskPath + " unformat":      {edit, onVolume((*Server).unformat)},
	"POST " + diskPath + " mount":         {edit, onVolume((*Server).mount)},
	"POST " + diskPath + " unmount":       {edit, onVolume((*Server).unmount)},

	"GET " + diskPath + "partitions/":       {view, (*Server).listPartitions},
	"POST " + diskPath + "partitions/":      {admin, (*Server).createPartition},
	"GET " + partitionPath:                  {view, onVolume(nil)},
	"DELETE " + partitionPath:               {admin, (*Server).deletePartition},
	"POST " + partitionPath + " add_tag":    {admin, onVolume(tagVolume(true))},
	"POST " + partitionPath + " remove_tag": {admin, onVolume(tagVolume(false))},
	"POST " + partitionPath + " format":     {edit, onVolume((*Server).format)},
	"POST " + partitionPath + " unformat":   {edit, onVolume((*Server).unformat)},
	"POST " + partitionPath + " mount":      {edit, onVolume((*Server).mount)},
	"POST " + partitionPath + " unmount":    {edit, onVolume((*Server).unmount)},

	"GET " + nodePath + "raids/":  {view, (*Server).listRAIDs},
	"POST " + nodePath + "raids/": {admin, (*Server).createRAID},
	"GET " + raidPath:             {view, (*Server).readRAID},
	"DELETE " + raidPath:          {admin, (*Server).deleteRAID},

	"GET " + vgsPath:   {view, (*Server).listVolumeGroups},
	"POST " + vgsPath:  {admin, (*Server).createVolumeGroup},
	"GET " + vgPath:    {view, (*Server).readVolumeGroup},
	"DELETE " + vgPath: {admin, (*Server).deleteVolumeGroup},
	"POST " + vgPath + " create_logical_volume": {admin, (*Server).createLogicalVolume},
	"POST " + vgPath + " delete_logical_volume": {admin, (*Server).deleteLogicalVolume},
}

// patterns are the routes' paths, split at their slashes.
var patterns = func() [][]string {
	var paths []string
	for name := range routes {
		paths = append(paths, strings.Fields(name)[1])
	}
	slices.Sort(paths)
	return each(slices.Compact(paths), func(path string) []string { return strings.Split(path, "/") })
}()

// gone answers 204 in place of the object.
func gone(h handler) handler {
	return func(s *Server, r *request) (reply, error) {
		if _, err := h(s, r); err != nil {
			return reply{}, err
		}
		return noContent()
	}
}
