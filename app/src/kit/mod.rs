//! The pieces that pages are assembled from.

mod fields;
mod figures;
mod form;
mod icons;
mod navigation;
mod states;
mod surfaces;

pub use fields::*;
pub use figures::*;
pub use form::*;
pub use icons::*;
pub use navigation::*;
pub use states::*;
pub use surfaces::*;
