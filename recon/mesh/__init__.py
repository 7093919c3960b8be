"""From a field to a closed mesh, and from that mesh to files for printers and screens."""
