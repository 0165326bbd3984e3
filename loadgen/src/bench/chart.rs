//! The growth of costs as a picture.

use std::error::Error;
use std::io;

use plotters::coord::Shift;
use plotters::prelude::{
    ChartBuilder, Color, DrawingArea, IntoDrawingArea, IntoLogRange, LineSeries, PathElement,
    RGBColor, SVGBackend, WHITE,
};

use super::{Cost, Growth};

type Drawn = Result<(), Box<dyn Error>>;

const COLUMNS: usize = 3;
const PANEL: (u32, u32) = (320, 240);

impl Growth {
    /// An SVG image with a panel for each series, all on one logarithmic scale of cost.
    pub fn chart(&self) -> io::Result<String> {
        let mut svg = String::new();
        self.draw(&mut svg).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(svg)
    }

    fn draw(&self, svg: &mut String) -> Drawn {
        let series: Vec<&[Cost]> = self.costs.chunk_by(|a, b| a.series == b.series).collect();
        let rows = series.len().div_ceil(COLUMNS);
        let size = (PANEL.0 * COLUMNS as u32, PANEL.1 * rows as u32);
        let page = SVGBackend::with_string(svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        for (panel, costs) in page.split_evenly((rows, COLUMNS)).iter().zip(series) {
            draw_series(panel, costs)?;
        }
        Ok(page.present()?)
    }
}

fn draw_series(panel: &DrawingArea<SVGBackend<'_>, Shift>, costs: &[Cost]) -> Drawn {
    let sizes = costs[0].size / 2.0..costs[costs.len() - 1].size * 2.0;
    let mut chart = ChartBuilder::on(panel)
        .margin(12)
        .x_label_area_size(36)
        .y_label_area_size(44)
        .build_cartesian_2d(sizes.log_scale(), (0.1..300.0).log_scale())?;
    (chart.configure_mesh().max_light_lines(0).x_labels(5))
        .x_desc(costs[0].series.replace('_', " "))
        .y_desc("µs of CPU")
        .x_label_formatter(&|size| format!("{}", *size as f32))
        .y_label_formatter(&|cost| format!("{}", *cost as f32))
        .draw()?;
    let nearby_us: fn(&Cost) -> f64 = |cost| cost.nearby_us;
    let lines = [
        ("nearest 10", RGBColor(213, 94, 0), nearby_us),
        ("ping", RGBColor(0, 114, 178), |cost| cost.ping_us),
    ];
    for (name, colour, cost) in lines {
        let (points, style) =
            (costs.iter().map(|measured| (measured.size, cost(measured))), colour.stroke_width(2));
        (chart.draw_series(LineSeries::new(points, style.filled()).point_size(3))?.label(name))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
    }
    let corner = plotters::chart::SeriesLabelPosition::UpperLeft;
    Ok(chart.configure_series_labels().position(corner).draw()?)
}
