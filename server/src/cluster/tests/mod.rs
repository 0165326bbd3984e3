mod clients;
mod lease;
mod simulation;
mod storage;
mod world;
