<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<!-- Two sockets with a NUMA node each. Tests run on the cores of the first, 0 and 1. -->
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x00000001,,,,,,,,0x00000003" complete_cpuset="0x00000001,,,,,,,,0x00000003" nodeset="0x3" complete_nodeset="0x3" allowed_cpuset="0x00000001,,,,,,,,0x00000003" allowed_nodeset="0x3">
    <object type="Package" os_index="0" cpuset="0x00000003" complete_cpuset="0x00000003" nodeset="0x1" complete_nodeset="0x1">
      <object type="NUMANode" os_index="0" cpuset="0x00000003" complete_cpuset="0x00000003" nodeset="0x1" complete_nodeset="0x1" local_memory="1073741824"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x1" complete_nodeset="0x1"/>
      <object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0207 [15b3:1017] [15b3:0007] 00">
        <object type="OSDev" name="e2" osdev_type="2"/>
        <object type="OSDev" name="mlx5_1" osdev_type="3"/>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x00000001,,,,,,,,0x0" complete_cpuset="0x00000001,,,,,,,,0x0" nodeset="0x2" complete_nodeset="0x2">
      <object type="NUMANode" os_index="1" cpuset="0x00000001,,,,,,,,0x0" complete_cpuset="0x00000001,,,,,,,,0x0" nodeset="0x2" complete_nodeset="0x2" local_memory="1073741824"/>
      <object type="PU" os_index="256" cpuset="0x00000001,,,,,,,,0x0" complete_cpuset="0x00000001,,,,,,,,0x0" nodeset="0x2" complete_nodeset="0x2"/>
      <object type="PCIDev" pci_busid="0000:02:00.0" pci_type="0207 [15b3:1017] [15b3:0007] 00">
        <object type="OSDev" name="e1" osdev_type="2"/>
        <object type="OSDev" name="mlx5_0" osdev_type="3"/>
      </object>
    </object>
  </object>
</topology>
