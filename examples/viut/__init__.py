"""Vision UFormer (Polasek et al., 2023), trained from prep's stores. See ../README.md."""
