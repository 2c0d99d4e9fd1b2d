// Draws each track's box over its video, and binds the playback controls.
for (const clip of document.querySelectorAll(".clip:has(video)")) {
  const video = clip.querySelector("video");
  const [toggle, slider, clock] = clip.querySelector(".controls").children;
  const tracks = [...clip.querySelectorAll("[data-boxes]")].map((group) => {
    const boxes = JSON.parse(group.dataset.boxes);
    const feet = boxes.map(([, left, top, width, height]) => [left + width / 2, top + height]);
    group.querySelector("polyline").setAttribute("points", feet.filter((_, i) => i % 5 === 0));
    return { group, boxes };
  });

  const drawOverlay = () => {
    const now = video.currentTime;
    for (const { group, boxes } of tracks) {
      // Preview timestamps are rounded to 1/25 s, which shifts a frame by up to 0.02 s.
      const box = boxes.findLast(([seconds]) => seconds <= now + 0.02);
      const absent = !box || now > boxes.at(-1)[0] + 0.15;
      group.classList.toggle("absent", absent);
      if (absent) continue;
      const [, x, y, width, height] = box;
      setAttributes(group.querySelector("rect"), { x, y, width, height });
      setAttributes(group.querySelector("text"), { x: x + width, y, dx: "0.2em", dy: "0.9em" });
    }
    slider.value = now;
    clock.value = `${now.toFixed(1)} s`;
    toggle.textContent = video.paused ? "Play" : "Pause";
    requestAnimationFrame(drawOverlay);
  };
  drawOverlay();

  toggle.onclick = () => (video.paused ? video.play() : video.pause());
  slider.oninput = () => (video.currentTime = slider.valueAsNumber);
  for (const button of clip.querySelectorAll("[data-seek]")) {
    button.onclick = () => {
      video.currentTime = Number(button.dataset.seek);
      video.scrollIntoView({ block: "nearest" });
    };
  }
}

// Synchronizes the silhouette and color animations.
for (const animation of document.getAnimations()) animation.currentTime = 0;

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}
