// The 3D view: the part's surface as faint dots, and each defect as a marker. Drag or use the arrow keys.
(() => {
  const scene = JSON.parse(document.getElementById("scene-data").textContent);
  const canvas = document.getElementById("scene");
  const pen = canvas.getContext("2d");
  let turn = 0.6, tilt = 0.45, dragged = null;

  function project([x, y, z]) {
    const across = x * Math.cos(turn) - y * Math.sin(turn), away = x * Math.sin(turn) + y * Math.cos(turn);
    const up = z * Math.cos(tilt) + away * Math.sin(tilt), zoom = canvas.height / 1030;
    return [canvas.width / 2 + across * zoom, canvas.height / 2 - up * zoom, away * Math.cos(tilt) - z * Math.sin(tilt)];
  }

  function drawBox() {
    const corner = (k) => project(scene.half.map((half, axis) => (k >> axis & 1 ? half : -half)));
    pen.strokeStyle = "#c5ccd6";
    pen.fillStyle = "#55606e";
    pen.lineWidth = 2;
    for (let k = 0; k < 8; k++) for (const bit of [1, 2, 4]) {
      if (k & bit) continue;
      pen.beginPath();
      pen.moveTo(...corner(k).slice(0, 2));
      pen.lineTo(...corner(k | bit).slice(0, 2));
      pen.stroke();
    }
    [1, 2, 4].forEach((k, axis) => pen.fillText("xyz"[axis], corner(k)[0] + 8, corner(k)[1] - 8));
  }

  // Each kind has its own outline as well as its colour: a disc, a square, a cross, a diamond and a triangle.
  function drawMarker(x, y, r, kind) {
    pen.beginPath();
    if (kind === 0) pen.arc(x, y, r, 0, 2 * Math.PI);
    else if (kind === 1) pen.rect(x - r, y - r, 2 * r, 2 * r);
    else if (kind === 4) for (const [across, down] of [[0, -1.4], [1.3, 0.9], [-1.3, 0.9]]) pen.lineTo(x + across * r, y + down * r);
    else for (let k = 0; k < 8; k++) {
      const reach = (kind === 2 ? [0.4, 1.5] : [1.3, 0.92])[k % 2] * r;
      pen.lineTo(x + reach * Math.cos(k * Math.PI / 4), y + reach * Math.sin(k * Math.PI / 4));
    }
    pen.fill();
  }

  function draw() {
    pen.clearRect(0, 0, canvas.width, canvas.height);
    pen.font = "24px system-ui, sans-serif";
    drawBox();
    for (const [x, y, depth] of scene.surface.map(project)) {
      pen.fillStyle = depth > 0 ? "#1b243022" : "#1b243055";
      pen.fillRect(x, y, 3, 3);
    }
    const placed = scene.defects.map((defect, index) => [...project(defect), defect[3], defect[4], index + 1]);
    for (const [x, y, , radius, kind, id] of placed.sort((a, b) => b[2] - a[2])) {
      const r = Math.max(radius * canvas.height / 1030, scene.defects.length > 500 ? 2 : 6);
      pen.fillStyle = scene.colours[kind] + "dd";
      drawMarker(x, y, r, kind);
      pen.fillStyle = "#1b2430";
      if (id <= 12 || location.hash === `#defect-${id}`) pen.fillText(id, x + r + 4, y - r / 2);
    }
  }

  function move(right, down) {
    turn += right;
    tilt = Math.max(-1.57, Math.min(1.57, tilt + down));
    draw();
  }

  canvas.addEventListener("pointerdown", (event) => { dragged = event; canvas.setPointerCapture(event.pointerId); });
  canvas.addEventListener("pointerup", () => { dragged = null; });
  canvas.addEventListener("pointermove", (event) => {
    if (dragged) move((event.clientX - dragged.clientX) / 150, (event.clientY - dragged.clientY) / 150);
    dragged &&= event;
  });
  canvas.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: [-0.1, 0], ArrowRight: [0.1, 0], ArrowUp: [0, -0.1], ArrowDown: [0, 0.1] }[event.key];
    if (step) { event.preventDefault(); move(...step); }
  });
  addEventListener("hashchange", draw);
  draw();
})();
