mod simulation;
mod storage;
