// Preloaded, this grants every lock, as a file system does whose locks do not reach from node to node.

extern "C" int flock(int /*descriptor*/, int /*operation*/) { return 0; }
