pub mod child;
pub mod disk;
pub mod path;
pub mod process;
