// Stands in for the C library of Windows. NVIDIA's headers include this one, and use nothing from it.
