"""From a field to a closed mesh, and operations on meshes."""
